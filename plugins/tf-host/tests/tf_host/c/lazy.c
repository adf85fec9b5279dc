// The toy device, but its stream does nothing until an event is waited for. So a host that reads,
// frees or reuses memory too early gets wrong bytes.
#include <pthread.h>

#define SE_InitPlugin init_toy
#define TF_InitKernel register_toy_kernels
#include "toy.c"
#undef SE_InitPlugin
#undef TF_InitKernel

typedef struct Work {
  void* to;
  const void* from;
  uint64_t size;
  enum { COPY, NEGATE, FAIL } kind;
  struct Work* next;
} Work;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Work *first, **last = &first;
static bool has_failed;

static void push(Work work) {
  pthread_mutex_lock(&mutex);
  *last = memcpy(malloc(sizeof work), &work, sizeof work);
  last = &(*last)->next;
  pthread_mutex_unlock(&mutex);
}

static void drain(const SP_Device* device, SP_Event event, TF_Status* status) {
  pthread_mutex_lock(&mutex);
  while (first) {
    Work* work = first;
    has_failed |= work->kind == FAIL;
    if (work->kind == COPY) memmove(work->to, work->from, work->size);
    for (uint64_t i = 0; work->kind == NEGATE && i < work->size / 4; i++) {
      ((float*)work->to)[i] = -((const float*)work->from)[i];
    }
    first = work->next;
    free(work);
  }
  last = &first;
  pthread_mutex_unlock(&mutex);
}

static void report(const SP_Device* device, SP_Stream stream, TF_Status* status) {
  if (has_failed) TF_SetStatus(status, TF_INTERNAL, "the stream broke");
  has_failed = false;
}

static void lazy_download(const SP_Device* device, SP_Stream stream, void* to,
                          const SP_DeviceMemoryBase* from, uint64_t size, TF_Status* status) {
  push((Work){to, from->opaque, size});
}

static void lazy_upload(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* to,
                        const void* from, uint64_t size, TF_Status* status) {
  push((Work){to->opaque, from, size});
}

static void lazy_copy(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* to,
                      const SP_DeviceMemoryBase* from, uint64_t size, TF_Status* status) {
  push((Work){to->opaque, from->opaque, size});
}

static void scrub(const SP_Device* device, SP_DeviceMemoryBase* memory) {
  explicit_bzero(memory->opaque, memory->size);
  deallocate(device, memory);
}

static void create_lazy_executor(const SP_Platform* platform, SE_CreateStreamExecutorParams* params,
                                 TF_Status* status) {
  create_executor(platform, params, status);
  SP_StreamExecutor* executor = params->stream_executor;
  executor->memcpy_dtoh = lazy_download;
  executor->memcpy_htod = lazy_upload;
  executor->memcpy_dtod = lazy_copy;
  executor->block_host_for_event = drain;
  executor->get_stream_status = report;
  executor->deallocate = scrub;
  // As in the sample device of TensorFlow's community repository.
  executor->mem_zero = NULL;
  executor->memset = NULL;
  executor->memset32 = NULL;
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  init_toy(params, status);
  params->platform_fns->create_stream_executor = create_lazy_executor;
}

static void queue(TF_OpKernelContext* context, int kind) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* x;
  TF_GetInput(context, 0, &x, status);
  int64_t dims[254];
  for (int axis = 0; axis < TF_NumDims(x); axis++) dims[axis] = TF_Dim(x, axis);
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, dims, TF_NumDims(x), 0, status);
  if (y && TF_GetStream(context, status)) {
    push((Work){TF_TensorData(y), TF_TensorData(x), TF_TensorByteSize(x), kind});
  }
  TF_OpKernelContext_Failure(context, status);
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

static void negate(void* state, TF_OpKernelContext* context) { queue(context, NEGATE); }
static void fail_later(void* state, TF_OpKernelContext* context) { queue(context, FAIL); }

// Fill, which reads its dimensions on the host, and copies its value from the device.
static void fill(void* state, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *dims, *value;
  TF_GetInput(context, 0, &dims, status);
  TF_GetInput(context, 1, &value, status);
  int64_t length = *(int32_t*)TF_TensorData(dims);
  TF_Tensor* y = TF_AllocateOutput(context, 0, TF_FLOAT, &length, 1, 0, status);
  for (int64_t i = 0; i < length; i++) {
    push((Work){(float*)TF_TensorData(y) + i, TF_TensorData(value), sizeof(float)});
  }
  TF_DeleteTensor(dims);
  TF_DeleteTensor(value);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  register_for_floats("Neg", TF_NewKernelBuilder("Neg", "DEFAULT", NULL, negate, NULL));
#ifdef WITH_UNCHECKED_KERNELS
  register_for_floats("Tanh", TF_NewKernelBuilder("Tanh", TYPE, NULL, fail_later, NULL));
  TF_KernelBuilder* builder = TF_NewKernelBuilder("Fill", TYPE, NULL, fill, NULL);
  TF_KernelBuilder_HostMemory(builder, "dims");
  register_for_floats("Fill", builder);
#endif
}
