// A device of the type TOY, with kernels for MatMul and Relu.
//
//   cc -shared -fPIC -I frontends/c/include examples/c-plugins/toy.c -o libtoy.so
//
// Its memory comes from malloc, and its work is done by the time that a call returns. So streams,
// events and timers have nothing to hold, where a real device would have its driver's.
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/c/kernels.h"

#define TYPE "TOY"
#define CAPACITY ((uint64_t)1 << 30)

// ---- Memory ----

static void* host_allocate(const SP_Device* device, uint64_t size) {
  return size <= CAPACITY ? aligned_alloc(64, (size / 64 + 1) * 64) : NULL;
}

static void host_deallocate(const SP_Device* device, void* memory) { free(memory); }

static void allocate(const SP_Device* device, uint64_t size, int64_t space,
                     SP_DeviceMemoryBase* memory) {
  *memory = (SP_DeviceMemoryBase){
      SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, .opaque = host_allocate(device, size), .size = size};
}

static void deallocate(const SP_Device* device, SP_DeviceMemoryBase* memory) {
  free(memory->opaque);
}

static TF_Bool allocator_stats(const SP_Device* device, SP_AllocatorStats* stats) { return 0; }

static TF_Bool memory_usage(const SP_Device* device, int64_t* available, int64_t* total) {
  *available = *total = CAPACITY;
  return 1;
}

// ---- Copies ----

static void download_now(const SP_Device* device, void* to, const SP_DeviceMemoryBase* from,
                         uint64_t size, TF_Status* status) {
  memcpy(to, from->opaque, size);
}

static void upload_now(const SP_Device* device, SP_DeviceMemoryBase* to, const void* from,
                       uint64_t size, TF_Status* status) {
  memcpy(to->opaque, from, size);
}

static void copy_now(const SP_Device* device, SP_DeviceMemoryBase* to,
                     const SP_DeviceMemoryBase* from, uint64_t size, TF_Status* status) {
  memcpy(to->opaque, from->opaque, size);
}

static void download(const SP_Device* device, SP_Stream stream, void* to,
                     const SP_DeviceMemoryBase* from, uint64_t size, TF_Status* status) {
  download_now(device, to, from, size, status);
}

static void upload(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* to,
                   const void* from, uint64_t size, TF_Status* status) {
  upload_now(device, to, from, size, status);
}

static void copy(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* to,
                 const SP_DeviceMemoryBase* from, uint64_t size, TF_Status* status) {
  copy_now(device, to, from, size, status);
}

static void fill_bytes(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory,
                       uint8_t pattern, uint64_t size, TF_Status* status) {
  memset(memory->opaque, pattern, size);
}

static void fill_zeros(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory,
                       uint64_t size, TF_Status* status) {
  memset(memory->opaque, 0, size);
}

static void fill_words(const SP_Device* device, SP_Stream stream, SP_DeviceMemoryBase* memory,
                       uint32_t pattern, uint64_t size, TF_Status* status) {
  for (uint64_t i = 0; i < size / 4; i++) ((uint32_t*)memory->opaque)[i] = pattern;
}

// ---- Streams, events and timers. A status starts as TF_OK. ----

static void create_stream(const SP_Device* device, SP_Stream* stream, TF_Status* status) {
  *stream = malloc(1);
}
static void destroy_stream(const SP_Device* device, SP_Stream stream) { free(stream); }
static void order_streams(const SP_Device* device, SP_Stream a, SP_Stream b, TF_Status* status) {}
static void stream_status(const SP_Device* device, SP_Stream stream, TF_Status* status) {}
static void wait_for_all(const SP_Device* device, TF_Status* status) {}

static TF_Bool call_host(const SP_Device* device, SP_Stream stream, SE_StatusCallbackFn callback,
                         void* argument) {
  TF_Status* status = TF_NewStatus();
  callback(argument, status);
  TF_DeleteStatus(status);
  return 1;
}

static void create_event(const SP_Device* device, SP_Event* event, TF_Status* status) {
  *event = malloc(1);
}
static void destroy_event(const SP_Device* device, SP_Event event) { free(event); }
static SE_EventStatus event_status(const SP_Device* device, SP_Event event) {
  return SE_EVENT_COMPLETE;
}
static void queue_event(const SP_Device* device, SP_Stream on, SP_Event event, TF_Status* status) {}
static void wait_for_event(const SP_Device* device, SP_Event event, TF_Status* status) {}

static void create_timer(const SP_Device* device, SP_Timer* timer, TF_Status* status) {
  *timer = malloc(1);
}
static void destroy_timer(const SP_Device* device, SP_Timer timer) { free(timer); }
static void queue_timer(const SP_Device* device, SP_Stream on, SP_Timer timer, TF_Status* status) {}
static uint64_t nanoseconds(SP_Timer timer) { return 0; }

// ---- The platform ----

static void count_devices(const SP_Platform* platform, int* count, TF_Status* status) {
  *count = 1;
}

static void create_device(const SP_Platform* platform, SE_CreateDeviceParams* params,
                          TF_Status* status) {
  *params->device = (SP_Device){SP_DEVICE_STRUCT_SIZE, .ordinal = params->ordinal,
                                .hardware_name = "A device in host memory"};
}

static void create_executor(const SP_Platform* platform, SE_CreateStreamExecutorParams* params,
                            TF_Status* status) {
  *params->stream_executor = (SP_StreamExecutor){
      SP_STREAMEXECUTOR_STRUCT_SIZE,
      .allocate = allocate,
      .deallocate = deallocate,
      .host_memory_allocate = host_allocate,
      .host_memory_deallocate = host_deallocate,
      .get_allocator_stats = allocator_stats,
      .device_memory_usage = memory_usage,
      .create_stream = create_stream,
      .destroy_stream = destroy_stream,
      .create_stream_dependency = order_streams,
      .get_stream_status = stream_status,
      .create_event = create_event,
      .destroy_event = destroy_event,
      .get_event_status = event_status,
      .record_event = queue_event,
      .wait_for_event = queue_event,
      .create_timer = create_timer,
      .destroy_timer = destroy_timer,
      .start_timer = queue_timer,
      .stop_timer = queue_timer,
      .memcpy_dtoh = download,
      .memcpy_htod = upload,
      .memcpy_dtod = copy,
      .sync_memcpy_dtoh = download_now,
      .sync_memcpy_htod = upload_now,
      .sync_memcpy_dtod = copy_now,
      .block_host_for_event = wait_for_event,
      .synchronize_all_activity = wait_for_all,
      .mem_zero = fill_zeros,
      .memset = fill_bytes,
      .memset32 = fill_words,
      .host_callback = call_host,
  };
}

static void create_device_fns(const SP_Platform* platform, SE_CreateDeviceFnsParams* params,
                              TF_Status* status) {
  *params->device_fns = (SP_DeviceFns){.struct_size = SP_DEVICE_FNS_STRUCT_SIZE};
}

static void create_timer_fns(const SP_Platform* platform, SP_TimerFns* timers, TF_Status* status) {
  *timers = (SP_TimerFns){SP_TIMER_FNS_STRUCT_SIZE, .nanoseconds = nanoseconds};
}

// None of the above holds anything.
static void destroy_device(const SP_Platform* platform, SP_Device* device) {}
static void destroy_executor(const SP_Platform* platform, SP_StreamExecutor* executor) {}
static void destroy_device_fns(const SP_Platform* platform, SP_DeviceFns* functions) {}
static void destroy_timer_fns(const SP_Platform* platform, SP_TimerFns* timers) {}
static void destroy_platform(SP_Platform* platform) {}
static void destroy_platform_fns(SP_PlatformFns* functions) {}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  *params->platform = (SP_Platform){SP_PLATFORM_STRUCT_SIZE, .name = "TOY_PLATFORM", .type = TYPE};
  *params->platform_fns = (SP_PlatformFns){
      SP_PLATFORM_FNS_STRUCT_SIZE,
      .get_device_count = count_devices,
      .create_device = create_device,
      .destroy_device = destroy_device,
      .create_device_fns = create_device_fns,
      .destroy_device_fns = destroy_device_fns,
      .create_stream_executor = create_executor,
      .destroy_stream_executor = destroy_executor,
      .create_timer_fns = create_timer_fns,
      .destroy_timer_fns = destroy_timer_fns,
  };
  params->destroy_platform = destroy_platform;
  params->destroy_platform_fns = destroy_platform_fns;
}

// ---- Kernels. A real one would queue its work on TF_GetStream(context). ----

static bool is_ok(const TF_Status* status) { return TF_GetCode(status) == TF_OK; }

static void relu(void* state, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *x = NULL, *y = NULL;
  TF_GetInput(context, 0, &x, status);
  if (is_ok(status)) {
    int64_t dims[254];
    for (int axis = 0; axis < TF_NumDims(x); axis++) dims[axis] = TF_Dim(x, axis);
    y = TF_AllocateOutput(context, 0, TF_FLOAT, dims, TF_NumDims(x), TF_TensorByteSize(x), status);
  }
  if (is_ok(status)) {
    const float* from = TF_TensorData(x);
    float* to = TF_TensorData(y);
    for (int64_t i = 0; i < TF_TensorElementCount(x); i++) to[i] = from[i] < 0 ? 0 : from[i];
  } else {
    TF_OpKernelContext_Failure(context, status);
  }
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

typedef struct {
  TF_Bool transpose_a, transpose_b;
} MatMul;

static void* create_matmul(TF_OpKernelConstruction* node) {
  MatMul* kernel = calloc(1, sizeof *kernel);
  TF_Status* status = TF_NewStatus();
  TF_OpKernelConstruction_GetAttrBool(node, "transpose_a", &kernel->transpose_a, status);
  if (is_ok(status)) {
    TF_OpKernelConstruction_GetAttrBool(node, "transpose_b", &kernel->transpose_b, status);
  }
  if (!is_ok(status)) TF_OpKernelConstruction_Failure(node, status);
  TF_DeleteStatus(status);
  return kernel;
}

static void multiply(const MatMul* kernel, TF_OpKernelContext* context, TF_Tensor* a, TF_Tensor* b,
                     TF_Status* status) {
  int flip_a = kernel->transpose_a, flip_b = kernel->transpose_b;
  if (TF_NumDims(a) != 2 || TF_NumDims(b) != 2 || TF_Dim(a, !flip_a) != TF_Dim(b, flip_b)) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "the inputs are not matrices that can be multiplied");
    return;
  }
  int64_t rows = TF_Dim(a, flip_a), depth = TF_Dim(b, flip_b), columns = TF_Dim(b, !flip_b);
  TF_Tensor* product = TF_AllocateOutput(context, 0, TF_FLOAT, (int64_t[]){rows, columns}, 2,
                                         rows * columns * sizeof(float), status);
  if (!is_ok(status)) return;
  const float *x = TF_TensorData(a), *y = TF_TensorData(b);
  float* z = TF_TensorData(product);
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j++) {
      float sum = 0;
      for (int64_t k = 0; k < depth; k++) {
        float left = x[flip_a ? k * rows + i : i * depth + k];
        sum += left * y[flip_b ? j * depth + k : k * columns + j];
      }
      z[i * columns + j] = sum;
    }
  }
  TF_DeleteTensor(product);
}

static void matmul(void* kernel, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor *a = NULL, *b = NULL;
  TF_GetInput(context, 0, &a, status);
  if (is_ok(status)) TF_GetInput(context, 1, &b, status);
  if (is_ok(status)) multiply(kernel, context, a, b, status);
  if (!is_ok(status)) TF_OpKernelContext_Failure(context, status);
  TF_DeleteTensor(a);
  TF_DeleteTensor(b);
  TF_DeleteStatus(status);
}

static void register_for_floats(const char* name, TF_KernelBuilder* builder) {
  TF_Status* status = TF_NewStatus();
  TF_KernelBuilder_TypeConstraint(builder, "T", TF_FLOAT, status);
  TF_RegisterKernelBuilder(name, builder, status);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  register_for_floats("ToyRelu", TF_NewKernelBuilder("Relu", TYPE, NULL, relu, NULL));
  register_for_floats("ToyMatMul",
                      TF_NewKernelBuilder("MatMul", TYPE, create_matmul, matmul, free));
}
