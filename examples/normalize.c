/* Normalizes two rows on the backend that RMSNORM_BACKEND names. The squares of the second row
 * overflow f32, and it still gives 1 1 -1 1. With the library installed in DIR:
 *
 *   export PKG_CONFIG_PATH=DIR/lib/pkgconfig
 *   cc normalize.c $(pkg-config --cflags --libs rmsnorm) -Wl,-rpath,DIR/lib
 */
#include <rmsnorm/rmsnorm.h>
#include <stdio.h>

int main(void) {
    const float input[2][4] = {{1, 2, 3, 4}, {1e20F, 1e20F, -1e20F, 1e20F}};
    float output[2][4];
    rms_device *device = NULL;
    rms_module *norm = NULL;
    rms_tensor *x = NULL, *y = NULL;

    const bool failed = rms_device_open(NULL, &device) || /* RMSNORM_BACKEND, else the best one */
                        rms_norm_new(device, RMS_SHAPE(4), &norm) ||
                        rms_tensor_empty(device, RMS_F32, RMS_SHAPE(2, 4), &x) ||
                        rms_tensor_empty(device, RMS_F32, RMS_SHAPE(2, 4), &y) ||
                        rms_tensor_write(x, input, RMS_F32, 8, NULL) ||
                        rms_module_forward(norm, x, y, NULL) ||
                        rms_tensor_read(y, output, RMS_F32, 8, NULL);
    if (failed) fprintf(stderr, "%s\n", rms_last_error());
    for (int i = 0; i < 2 && !failed; i++)
        printf("%g %g %g %g\n", output[i][0], output[i][1], output[i][2], output[i][3]);

    rms_tensor_release(y);
    rms_tensor_release(x);
    rms_module_release(norm);
    rms_device_release(device);
    return failed;
}
