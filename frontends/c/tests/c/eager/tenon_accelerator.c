// Eager execution on a device with memory of its own: the example "toy", loaded as a plugin.
#include "support.h"
#include "tenon.h"

#define TOY "/job:localhost/replica:0/task:0/device:TOY:0"

static void load_toy(void) {
  CHECK(system("${CC:-cc} -shared -fPIC -Ifrontends/c/include examples/c-plugins/toy.c"
               " -o \"$TEST_TMPDIR/libtoy.so\"") == 0);
  char path[4096];
  snprintf(path, sizeof path, "%s/libtoy.so", getenv("TEST_TMPDIR"));
  Tenon_LoadPlugin(path, status);
  CHECK_OK(status);
}

int main(void) {
  status = TF_NewStatus();
  load_toy();
  for (int is_async = 0; is_async < 2; is_async++) {
    TFE_Context* context = new_context(is_async);
    TFE_TensorHandle* m = matrix();
    TFE_TensorHandle* there = run(new_op(context, "Relu", NULL, m, NULL));
    CHECK(is_on(there, TOY) && TFE_TensorHandleDeviceMemorySize(there, status) == 24);
    CHECK_TEXT(TFE_TensorHandleBackingDeviceName(there, status), TOY);
    CHECK(!TFE_TensorHandleDevicePointer(there, status));
    CHECK_CODE(status, TF_UNIMPLEMENTED);
    int calls = 0;
    CHECK(!TFE_NewTensorHandleFromDeviceMemory(context, TOY, TF_FLOAT, NULL, 0, (void*)64, 4,
                                               count_call, &calls, status));
    CHECK(TF_GetCode(status) == TF_UNIMPLEMENTED && calls == 1);

    // It has no kernel for Neg, which matters only if it is asked for.
    TFE_TensorHandle* back = run(new_op(context, "Neg", NULL, there, NULL));
    CHECK(is_on(back, CPU0));
    CONSUME(back, -1, -2, -3, -4, -5, -6);
    CHECK(!try_run(new_op(context, "Neg", TOY, there, NULL)) && strstr(TF_Message(status), "Neg"));

    CONSUME(there, 1, 2, 3, 4, 5, 6);
    CONSUME(TFE_TensorHandleCopyToDevice(m, context, TOY, status), 1, 2, 3, 4, 5, 6);
    TFE_DeleteTensorHandle(m);
    TFE_DeleteContext(context);
  }
  TF_DeleteStatus(status);
}
