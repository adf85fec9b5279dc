// A worker or a client of one, on whichever libtensorflow it is linked with.
//
//   peer serve PORT
//   peer time PORT OWN_PORT SECONDS    prints one line of JSON

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

// TensorFlow's own experimental headers are not C.
TF_Buffer* TFE_GetServerDef(const char* text, TF_Status* status);
void TFE_ContextAsyncWait(TFE_Context* context, TF_Status* status);

#define REMOTE "/job:worker/replica:0/task:0/device:CPU:0"
enum { LARGE = 25 * 1000 * 1000, CHAIN = 1000, MAX_SAMPLES = 100000 };

static TF_Status* status;

static void require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

static void check(void) { require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static TF_Buffer* server_def(const char* job, const char* port, const char* client_port) {
  char text[512];
  snprintf(text, sizeof text,
           "cluster { job { name: 'worker' tasks { key: 0 value: '127.0.0.1:%s' } }"
           "  job { name: 'localhost' tasks { key: 0 value: '127.0.0.1:%s' } } }"
           "job_name: '%s' protocol: 'grpc'",
           port, client_port, job);
  TF_Buffer* def = TFE_GetServerDef(text, status);
  check();
  return def;
}

static void serve(const char* port) {
  TF_Buffer* def = server_def("worker", port, "1");
  TF_Server* server = TF_NewServer(def->data, def->length, status);
  check();
  TF_ServerStart(server, status);
  check();
  printf("listening on 127.0.0.1:%s\n", port);
  fflush(stdout);
  TF_ServerJoin(server, status);
}

static TFE_Context* connect_to(const char* port, const char* own_port, bool asynchronous) {
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, asynchronous);
  TFE_Context* context = TFE_NewContext(options, status);
  check();
  TF_Buffer* def = server_def("localhost", port, own_port);
  TFE_ContextSetServerDef(context, 600, def->data, def->length, status);
  check();
  return context;
}

static TFE_TensorHandle* ones(int64_t count) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, &count, 1, count * sizeof(float));
  float* elements = TF_TensorData(tensor);
  for (int64_t i = 0; i < count; i++) elements[i] = 1;
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  check();
  TF_DeleteTensor(tensor);
  return handle;
}

static TFE_TensorHandle* upload(TFE_Context* context, TFE_TensorHandle* local) {
  TFE_TensorHandle* remote = TFE_TensorHandleCopyToDevice(local, context, REMOTE, status);
  check();
  TFE_ContextAsyncWait(context, status);
  check();
  return remote;
}

static TFE_TensorHandle* add(TFE_Context* context, TFE_TensorHandle* a, TFE_TensorHandle* b) {
  TFE_Op* op = TFE_NewOp(context, "AddV2", status);
  TFE_OpSetDevice(op, REMOTE, status);
  TFE_OpAddInput(op, a, status);
  TFE_OpAddInput(op, b, status);
  TFE_TensorHandle* sum;
  int count = 1;
  TFE_Execute(op, &sum, &count, status);
  check();
  TFE_DeleteOp(op);
  return sum;
}

// Reads a value, checks its last element, and deletes it.
static void expect(TFE_TensorHandle* handle, float last) {
  TF_Tensor* tensor = TFE_TensorHandleResolve(handle, status);
  check();
  float* elements = TF_TensorData(tensor);
  require(elements[TF_TensorElementCount(tensor) - 1] == last, "a result is wrong");
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
}

typedef struct {
  double seconds[MAX_SAMPLES];
  int count;
} Samples;

static void record(Samples* samples, double start) {
  samples->seconds[samples->count++] = now() - start;
}

static bool wants_more(const Samples* samples, double end) {
  return samples->count < 3 || (now() < end && samples->count < MAX_SAMPLES);
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(Samples* samples) {
  qsort(samples->seconds, samples->count, sizeof(double), compare);
  return samples->seconds[samples->count / 2];
}

static void measure(const char* port, const char* own_port, double seconds) {
  static Samples trips, chains, ups, downs;
  TFE_Context* context = connect_to(port, own_port, false);
  TFE_TensorHandle* one = upload(context, ones(1));
  for (double end = now() + seconds; wants_more(&trips, end);) {
    double start = now();
    expect(add(context, one, one), 2);
    record(&trips, start);
  }

  TFE_TensorHandle* large = ones(LARGE);
  for (double end = now() + seconds; wants_more(&ups, end);) {
    double start = now();
    TFE_TensorHandle* remote = upload(context, large);
    record(&ups, start);
    start = now();
    expect(remote, 1);
    record(&downs, start);
  }

  // TensorFlow's client is a server too, and the second one needs another port.
  char next_port[16];
  snprintf(next_port, sizeof next_port, "%d", atoi(own_port) + 1);
  context = connect_to(port, next_port, true);
  one = upload(context, ones(1));
  for (double end = now() + seconds; wants_more(&chains, end);) {
    double start = now();
    TFE_TensorHandle* total = add(context, one, one);
    for (int i = 1; i < CHAIN; i++) {
      TFE_TensorHandle* next = add(context, total, one);
      TFE_DeleteTensorHandle(total);
      total = next;
    }
    expect(total, CHAIN + 1);
    record(&chains, start);
  }
  printf("{\"round_trip\": %g, \"queued\": %g, \"up\": %g, \"down\": %g}\n", median(&trips),
         median(&chains) / CHAIN, median(&ups), median(&downs));
}

int main(int count, char** words) {
  status = TF_NewStatus();
  if (count == 3 && strcmp(words[1], "serve") == 0) {
    serve(words[2]);
  } else {
    require(count == 5, "usage: peer serve PORT, or peer time PORT OWN_PORT SECONDS");
    measure(words[2], words[3], atof(words[4]));
  }
  // TensorFlow's servers cannot be shut down.
  fflush(stdout);
  _Exit(0);
}
