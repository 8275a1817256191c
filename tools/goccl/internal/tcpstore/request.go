package tcpstore

import "fmt"

// request is a query with its arguments. Each query uses only some of the fields.
type request struct {
	query    query
	key      string
	keys     []string
	value    []byte
	values   [][]byte // one for each of keys
	expected []byte
	number   int64
}

// request reads a whole request, so that one which is cut short changes nothing.
func (d *decoder) request() (request, error) {
	r := request{query: d.query()}
	switch r.query {
	case queryValidate, queryPing:
		r.number = int64(d.uint32())
	case queryNumKeys, queryCancelWait, queryListKeys:
	case queryGet, queryDelete, queryQueuePop, queryQueueLen:
		r.key = d.key()
	case querySet, queryAppend, queryQueuePush:
		r.key = d.key()
		r.value = d.value()
	case queryCompareSet:
		r.key = d.key()
		r.expected = d.value()
		r.value = d.value()
	case queryAdd, queryBarrier:
		r.key = d.key()
		r.number = d.integer()
	case queryCheck, queryWait, queryMultiGet:
		r.keys = d.keys()
	case queryMultiSet:
		r.keys, r.values = d.pairs()
	default:
		return r, fmt.Errorf("%w: query %d is unknown", ErrBadRequest, r.query)
	}
	return r, d.err
}
