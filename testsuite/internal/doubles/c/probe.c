/* Counts calls and injects errors. */
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	const char *symbol;
	int calls;
} seen[256];
static char target[64], outcome[16];

void double_fatal(const char *format, ...) {
	char text[256];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	fprintf(stderr, "test double: %s\n", text);
	_exit(70);
}

/* double_inject takes "symbol:outcome", for the next call of that symbol. */
void double_inject(const char *text) {
	pthread_mutex_lock(&lock);
	if (sscanf(text, "%63[^:]:%15s", target, outcome) != 2) double_fatal("cannot inject %s", text);
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void inject_from_environment(void) {
	const char *text = getenv("DOUBLE_FAIL");
	if (text && *text) double_inject(text);
}

static _Atomic bool resumed;

void double_resume(void) { resumed = true; }

void double_hold(void) {
	while (!resumed) usleep(1000);
}

int double_enter(const char *symbol) {
	char due[sizeof outcome] = "";
	int i = 0;
	pthread_mutex_lock(&lock);
	while (seen[i].symbol && seen[i].symbol != symbol) i++;
	seen[i].symbol = symbol;
	seen[i].calls++;
	if (*target && !strcmp(target, symbol)) {
		*target = 0;
		strcpy(due, outcome);
	}
	pthread_mutex_unlock(&lock);
	if (!*due) return 0;
	if (!strcmp(due, "kill")) raise(SIGKILL);
	while (!strcmp(due, "hang")) pause();
	if (!strcmp(due, "hold")) {
		double_hold();
		return 0;
	}
	double_set_last_error("the double was told to fail");
	return strtol(due, NULL, 0);
}

int double_calls(const char *symbol) {
	int calls = 0;
	pthread_mutex_lock(&lock);
	for (int i = 0; seen[i].symbol; i++)
		if (!strcmp(seen[i].symbol, symbol)) calls += seen[i].calls;
	pthread_mutex_unlock(&lock);
	return calls;
}
