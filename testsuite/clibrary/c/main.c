/* Runs the named case, or lists them all. */
#include "check.h"

test_case *cases;

typedef struct {
	gocclUniqueId id;
	int rank, n;
	const char *const *params;
	void (*f)(gocclComm_t, int, int);
	pthread_barrier_t *end;
} rank_args;

static void *run_rank(void *arg) {
	rank_args *s = arg;
	gocclComm_t comm;
	OK(gocclCommInitRankConfig(&comm, s->n, s->id, s->rank, s->params));
	s->f(comm, s->rank, s->n);
	pthread_barrier_wait(s->end);
	OK(gocclCommDestroy(comm));
	return NULL;
}

void on_threads(int n, const char *const *params, void (*f)(gocclComm_t, int, int)) {
	gocclUniqueId id;
	pthread_t threads[n];
	rank_args args[n];
	pthread_barrier_t end;
	OK(gocclGetUniqueId(&id));
	CHECK(pthread_barrier_init(&end, NULL, n) == 0);
	for (int rank = 0; rank < n; rank++) {
		args[rank] = (rank_args){id, rank, n, params, f, &end};
		CHECK(pthread_create(&threads[rank], NULL, run_rank, &args[rank]) == 0);
	}
	for (int rank = 0; rank < n; rank++) {
		CHECK(pthread_join(threads[rank], NULL) == 0);
	}
}

int only_blames(int rank) {
	int count;
	const int *ranks = gocclGetLastErrorRanks(&count);
	return count == 1 && ranks[0] == rank;
}

int main(int argc, char **argv) {
	for (test_case *c = cases; c; c = c->next) {
		if (argc < 2) {
			puts(c->name);
		} else if (strcmp(argv[1], c->name) == 0) {
			c->run();
			return 0;
		}
	}
	return argc >= 2;
}
