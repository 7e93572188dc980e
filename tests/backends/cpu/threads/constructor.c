/* A library for test_forks.c. Its constructor calls back into the test, while the dynamic loader
 * holds its lock. */
void while_loading(void);

__attribute__((constructor)) static void construct(void) { while_loading(); }
