/* The allocator of host memory. */
#include "fixtures.h"

TEST(host_memory_is_zeroed_and_its_size_checked) {
    char *memory = rms_allocate(3, 5);
    REQUIRE(memory);
    CHECK(memory[0] == 0 && memory[14] == 0 && heap_live == 1);
    rms_free(memory);
    rms_free(rms_allocate(0, 0));
    CHECK(!rms_allocate(SIZE_MAX / 2, 3) && strstr(rms_last_error(), "out of host memory"));
}

TEST(the_default_allocator_comes_back_and_aligns_tensors) {
    const long before = heap_allocations;
    rms_set_allocator(NULL);
    rms_device *cpu = device_named("cpu");
    CHECK((uintptr_t)rms_tensor_data(empty(cpu, RMS_F16, RMS_SHAPE(3))) % 256 == 0);
    CHECK((uintptr_t)rms_tensor_data(empty(cpu, RMS_F16, RMS_SHAPE(1 << 20))) % (2 << 20) == 0);
    release_all();
    heap_install();
    CHECK(heap_allocations == before);
}
