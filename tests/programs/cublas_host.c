// cublas_host MISTAKE STEP...: loads libraries built from cublas_user.c as Python loads extensions,
// and runs each. The step `close` unloads the last one, `global` makes the next one RTLD_GLOBAL, and
// `absent` checks that no cuBLAS can be found from here. `weak` calls it if it seems to be there.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

__attribute__((weak)) int cublasSgemm_v2(void *, int, int, int, int, int, void *, void *, int, void *, int, void *,
                                         void *, int);

static int is_absent(void) {
    if (dlsym(RTLD_DEFAULT, "cublasSgemm_v2") || !dlerror()) return 0;
    if (dlsym(RTLD_NEXT, "cublasGemmEx") || dlsym(dlopen(NULL, RTLD_NOW), "cublasDgemv_v2")) return 0;
    return 1;
}

int main(int argc, char **argv) {
    void *library = NULL;
    int scope = RTLD_LOCAL;
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "absent") == 0) {
            if (!is_absent()) return 10;
        } else if (strcmp(argv[i], "weak") == 0) {
            if (cublasSgemm_v2 && !cublasSgemm_v2(NULL, 0, 0, 1, 1, 1, NULL, NULL, 1, NULL, 1, NULL, NULL, 1)) return 11;
        } else if (strcmp(argv[i], "global") == 0) {
            scope = RTLD_GLOBAL;
        } else if (strcmp(argv[i], "close") == 0) {
            if (!library || dlclose(library)) return 12;
            if (dlopen("libcublas.so.12", RTLD_NOW | RTLD_NOLOAD)) return 13;
        } else {
            // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names the library.
            library = dlopen(argv[i], RTLD_NOW | scope);
            scope = RTLD_LOCAL;
            if (!library) return puts(dlerror()), 14;
            const int status = ((int (*)(const char *))dlsym(library, "multiply"))(argv[1]);
            if (status) return status;
        }
    }
    return 0;
}
