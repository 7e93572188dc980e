/* A library that calls back into the test while the loader holds its lock. */
void while_loading(void);

__attribute__((constructor)) static void construct(void) { while_loading(); }
