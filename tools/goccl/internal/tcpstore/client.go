package tcpstore

import "encoding/binary"

// keyPrefix is what PyTorch's client puts in front of each key.
const keyPrefix = "/"

// SetRequest returns the bytes with which a client sets the key that PyTorch's client knows by that name. They may be
// the first on a connection, and they get no reply.
func SetRequest(key, value string) []byte {
	request := binary.NativeEndian.AppendUint32([]byte{byte(queryValidate)}, magic)
	request = append(request, byte(querySet))
	for _, item := range []string{keyPrefix + key, value} {
		request = binary.NativeEndian.AppendUint64(request, uint64(len(item)))
		request = append(request, item...)
	}
	return request
}
