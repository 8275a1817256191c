/* The calls that have one shape in all six libraries. The includer defines vendor, NAME and the type RANK. */

int NAME(AllReduce)(const void *send, void *recv, size_t count, int type, int op, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){ALL_REDUCE, send, recv, count, type, op});
}

int NAME(Reduce)(const void *send, void *recv, size_t count, int type, int op, RANK root, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){REDUCE, send, recv, count, type, op, root});
}

#ifndef ONE_BUFFER_BROADCAST
int NAME(Broadcast)(const void *send, void *recv, size_t count, int type, RANK root, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){BROADCAST, send, recv, count, type, .peer = root});
}
#endif

int NAME(AllGather)(const void *send, void *recv, size_t sendcount, int type, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){ALL_GATHER, send, recv, sendcount, type});
}

int NAME(ReduceScatter)(const void *send, void *recv, size_t recvcount, int type, int op, struct comm *comm, void *stream) {
	ENTER();
	return double_call(&vendor, comm, stream, (struct call){REDUCE_SCATTER, send, recv, recvcount, type, op});
}

int NAME(Send)(const void *buf, size_t count, int type, RANK peer, struct comm *comm, void *stream) {
	ENTER();
	if (vendor.no_self && (int)peer == double_rank(comm)) return vendor.unsupported;
	return double_call(&vendor, comm, stream, (struct call){SEND, buf, NULL, count, type, .peer = peer});
}

int NAME(Recv)(void *buf, size_t count, int type, RANK peer, struct comm *comm, void *stream) {
	ENTER();
	if (vendor.no_self && (int)peer == double_rank(comm)) return vendor.unsupported;
	return double_call(&vendor, comm, stream, (struct call){RECV, NULL, buf, count, type, .peer = peer});
}

#ifndef NO_GROUPS
int NAME(GroupStart)(void) {
	ENTER();
	return double_group_start(&vendor);
}

/* The group is closed even if an error is injected. */
int NAME(GroupEnd)(void) {
	int code = double_group_end(&vendor);
	ENTER();
	return code;
}
#endif

/* text_of looks a code up in a table with gaps. */
#define text_of(texts, code) ((unsigned)(code) < sizeof texts / sizeof *texts && texts[code] ? texts[code] : "unknown result code")
