// The example plugins, through each function that loads one.
#define _GNU_SOURCE
#include "eager/support.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/env.h"

// Builds an example, and returns the library's path, which lasts until the next call.
static const char* built(const char* name) {
  static char library[512];
  char command[1024];
  snprintf(library, sizeof library, "%s/lib%s.so", getenv("TEST_TMPDIR"), name);
  snprintf(command, sizeof command,
           "cc -shared -fPIC -I frontends/c/include examples/c-plugins/%s.c -o '%s'", name,
           library);
  CHECK(system(command) == 0);
  return library;
}

int main(void) {
  status = TF_NewStatus();
  CHECK(TF_LoadLibrary("absent.so", status) == NULL);
  CHECK_CODE(status, TF_NOT_FOUND);

  const char* path = built("bias_relu");
  for (int time = 0; time < 2; time++) {
    TF_Library* library = TF_LoadLibrary(path, status);
    CHECK_OK(status);
    TF_Buffer ops = TF_GetOpList(library);
    CHECK(memmem(ops.data, ops.length, "BiasRelu", 8) && ops.length < 64);
    TF_DeleteLibraryHandle(library);
  }

  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(built("toy"), status));
  CHECK_OK(status);
  TFE_Context* context = new_context(false);
  TFE_TensorHandle *x = scalar(-3), *y;
  TFE_Op* relu = TFE_NewOp(context, "Relu", status);
  TFE_OpSetDevice(relu, "/device:TOY:0", status);
  TFE_OpAddInput(relu, x, status);
  TFE_Execute(relu, &y, &(int){1}, status);
  CHECK_OK(status);
  CHECK_TEXT(TFE_TensorHandleBackingDeviceName(y, status),
             "/job:localhost/replica:0/task:0/device:TOY:0");
  CHECK(holds(y, &(float){0}, sizeof(float)));
  TFE_DeleteOp(relu);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
  TFE_DeleteContext(context);

  TF_RegisterFilesystemPlugin(built("shelf"), status);
  CHECK_OK(status);
  TF_FileStatistics found;
  TF_FileStat("shelf:///examples/c-plugins/shelf.c", &found, status);
  CHECK_OK(status);
  CHECK(found.length > 0 && !found.is_directory);
  TF_DeleteStatus(status);
}
