/* What the cases share. A case is a function that returns only if all is well. */
#ifndef CHECK_H
#define CHECK_H

#include <goccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, gocclGetLastError(NULL)); \
			_exit(1); \
		} \
	} while (0)
#define OK(call) CHECK((call) == gocclSuccess)
#define FAILS(call, code, phrase) CHECK((call) == (code) && strstr(gocclGetLastError(NULL), phrase))
#define PARAMS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct test_case {
	const char *name;
	void (*run)(void);
	struct test_case *next;
} test_case;
extern test_case *cases;

#define CASE(name) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) { \
		static test_case c = {#name, name, NULL}; \
		c.next = cases; \
		cases = &c; \
	} \
	static void name(void)

/* Runs f on n threads, which join by one id. */
void on_threads(int n, const char *const *params, void (*f)(gocclComm_t comm, int rank, int n));

int only_blames(int rank);

#endif
