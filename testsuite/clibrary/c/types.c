/* Bools, complex numbers and structs. */
#include <complex.h>
#include <stdbool.h>

#include "check.h"

struct particle {
	bool alive;
	double position[3];
	int32_t id;
};

static gocclDataType_t particle_type(void) {
	gocclField_t fields[] = {
		{offsetof(struct particle, id), gocclInt32, 1},
		{offsetof(struct particle, alive), gocclBool, 1},
		{offsetof(struct particle, position), gocclFloat64, 3},
	};
	gocclDataType_t type;
	OK(gocclTypeCreateStruct(&type, sizeof(struct particle), fields, 3));
	return type;
}

static const char *keep_lowest(void *acc, const void *next, size_t count, void *user) {
	(void)user;
	struct particle *a = acc;
	const struct particle *b = next;
	for (size_t i = 0; i < count; i++) {
		if (b[i].position[0] < a[i].position[0]) {
			a[i] = b[i];
		}
	}
	return NULL;
}

static void use_types(gocclComm_t comm, int rank, int n) {
	double complex product = 1 + I;
	float complex mean = rank * I, factor = 2 * I;
	unsigned char flags[] = {2 << rank, rank, 0};
	gocclRedOp_t op;
	OK(gocclAllReduce(&product, &product, 1, gocclComplex128, gocclProd, comm, NULL));
	OK(gocclAllReduce(&mean, &mean, 1, gocclComplex64, gocclAvg, comm, NULL));
	OK(gocclAllReduce(flags, flags, 3, gocclBool, gocclBitXor, comm, NULL));
	CHECK(product == -2 + 2 * I && mean == I && memcmp(flags, "\1\0\0", 3) == 0);
	OK(gocclRedOpCreatePreMulSum(&op, &factor, gocclComplex64, comm));
	OK(gocclAllReduce(&mean, &mean, 1, gocclComplex64, op, comm, NULL));
	CHECK(mean == -6);

	/* Each rank has other bytes in its padding. */
	gocclDataType_t type = particle_type();
	struct particle mine[2], all[3], got;
	memset(mine, rank, sizeof mine);
	for (int i = 0; i < 2; i++) {
		mine[i].alive = true;
		mine[i].position[0] = mine[i].position[1] = mine[i].position[2] = i;
		mine[i].id = i;
	}
	OK(gocclVerifyElements(mine, 2, type, comm));
	FAILS(gocclVerify(mine, sizeof mine, comm), gocclInconsistentData, "differs");

	mine[0].id = rank;
	mine[0].position[0] = rank == 1 ? -5 : 5;
	gocclWork_t work;
	OK(gocclAllGatherV(mine, all, (size_t[]){2, 0, 1}, type, comm, &work));
	OK(gocclWorkWait(work, -1));
	OK(gocclWorkDestroy(work));
	CHECK(all[0].id == 0 && all[1].id == 1 && all[2].id == 2 && all[2].position[0] == 5);

	OK(gocclGroupStart());
	OK(gocclSend(mine, 1, type, (rank + 1) % n, comm, NULL));
	OK(gocclRecv(&got, 1, type, (rank + n - 1) % n, comm, NULL));
	OK(gocclBroadcast(all + 2, all, 1, type, 1, comm, NULL));
	OK(gocclGroupEnd());
	CHECK(got.id == (rank + n - 1) % n && all[0].id == 2);

	OK(gocclRedOpCreate(&op, keep_lowest, NULL, 1, comm));
	OK(gocclAllReduce(mine, all, 2, type, op, comm, NULL));
	CHECK(all[0].id == 1 && all[0].position[0] == -5 && all[1].position[0] == 1);
}

CASE(types) {
	on_threads(3, NULL, use_types);
	on_threads(3, PARAMS("GOCCL_SHM_DISABLE=1"), use_types);
}

static void differ_in_fields(gocclComm_t comm, int rank, int n) {
	(void)n;
	gocclField_t fields[][2] = {{{0, gocclFloat64, 1}, {8, gocclInt32, 1}}, {{0, gocclInt64, 1}, {8, gocclFloat32, 1}}};
	gocclDataType_t type;
	char src[48] = {0}, dst[96];
	OK(gocclTypeCreateStruct(&type, 16, fields[rank], 2));
	FAILS(gocclAllGather(src, dst, 3, type, comm, NULL), gocclMismatch, "3 × {float64, int32}");
	CHECK(strstr(gocclGetLastError(NULL), "3 × {int64, float32}"));
}

CASE(structs_that_differ) { on_threads(2, NULL, differ_in_fields); }

CASE(struct_descriptions) {
	gocclDataType_t particle = particle_type(), type, flat, pair;
	CHECK(particle == particle_type());
	OK(gocclTypeCreateStruct(&type, 8, &(gocclField_t){0, gocclFloat64, 1}, 1));
	CHECK(type == gocclFloat64);
	OK(gocclTypeCreateStruct(&pair, 8, &(gocclField_t){0, gocclInt32, 2}, 1));
	OK(gocclTypeCreateStruct(&type, 24, &(gocclField_t){0, pair, 3}, 1));
	OK(gocclTypeCreateStruct(&flat, 24, &(gocclField_t){0, gocclInt32, 6}, 1));
	CHECK(type == flat && type != pair);

	FAILS(gocclTypeCreateStruct(&type, 8, &(gocclField_t){4, gocclInt32, SIZE_MAX}, 1), gocclInvalidArgument, "does not lie within");
	FAILS(gocclTypeCreateStruct(&type, 8, &(gocclField_t){0, 99, 1}, 1), gocclInvalidArgument, "fields[0]: 99 is not a data type");
	FAILS(gocclTypeCreateStruct(&type, SIZE_MAX, NULL, 0), gocclInvalidArgument, "the size of a struct");
	FAILS(gocclTypeCreateStruct(&type, 8, NULL, 1), gocclInvalidArgument, "fields is NULL");
	FAILS(gocclTypeCreateStruct(NULL, 8, NULL, 0), gocclInvalidArgument, "NULL");

	gocclComm_t comm;
	gocclRedOp_t op;
	int32_t data[2] = {0};
	OK(gocclCommInitAll(&comm, 1, NULL));
	FAILS(gocclRedOpCreatePreMulSum(&op, data, pair, comm), gocclInvalidArgument, "[2]int32 is a struct");
	FAILS(gocclAllReduce(data, data, 1, pair, gocclSum, comm, NULL), gocclInvalidArgument, "only an op from gocclRedOpCreate");
	OK(gocclCommDestroy(comm));
}
