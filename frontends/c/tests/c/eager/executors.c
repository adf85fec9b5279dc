// Asynchronous execution, threads and cancellation.
#include <pthread.h>
#include <unistd.h>

#include "support.h"

static TFE_Context* context;

static void count_to(int limit) {
  TFE_TensorHandle *one = scalar(1), *sum = scalar(0);
  for (int i = 0; i < limit; i++) {
    TFE_TensorHandle* next = run(new_op(context, "AddV2", NULL, sum, one));
    TFE_DeleteTensorHandle(sum);
    sum = next;
  }
  CONSUME(sum, limit);
  TFE_DeleteTensorHandle(one);
}

static bool thread_is_async(void) {
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  bool is_async = TFE_ExecutorIsAsync(executor);
  TFE_DeleteExecutor(executor);
  return is_async;
}

// An op that fails only once it runs: an index is out of range.
static TFE_TensorHandle* start_failing(void) {
  TFE_TensorHandle *m = matrix(), *index = integer(9), *axis = integer(0);
  TFE_Op* op = new_op(context, "GatherV2", NULL, m, index);
  TFE_OpAddInput(op, axis, status);
  TFE_DeleteTensorHandle(m), TFE_DeleteTensorHandle(index), TFE_DeleteTensorHandle(axis);
  return run(op);
}

static void errors_stick_until_cleared(void) {
  TFE_Executor* executor = TFE_ContextGetExecutorForThread(context);
  TFE_TensorHandle *failed = start_failing(), *one = scalar(1);
  TFE_ExecutorWaitForAllPendingNodes(executor, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  CHECK(!TFE_TensorHandleResolve(failed, status));
#ifndef STOCK  // It says that all is well.
  TFE_TensorHandleGetStatus(failed, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
#endif
  CHECK(!try_run(new_op(context, "Neg", NULL, one, NULL)));
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  TFE_ExecutorClearError(executor);
  count_to(1);

  TFE_DeleteTensorHandle(start_failing());
  TFE_ContextAsyncWait(context, status);
  CHECK_CODE(status, TF_INVALID_ARGUMENT);
  count_to(1);
  TFE_DeleteTensorHandle(failed), TFE_DeleteTensorHandle(one);
  TFE_DeleteExecutor(executor);
}

static void* with_own_executor(void* is_async) {
  status = TF_NewStatus();
  TFE_Executor* original = TFE_ContextGetExecutorForThread(context);
  TFE_Executor* own = TFE_NewExecutor(is_async != NULL, true, 2);
  TFE_ContextSetExecutorForThread(context, own);
  CHECK(thread_is_async() == (is_async != NULL));
  count_to(50);
  TFE_ExecutorWaitForAllPendingNodes(own, status);
  CHECK_OK(status);
  TFE_ContextSetExecutorForThread(context, original);
  TFE_DeleteExecutor(own), TFE_DeleteExecutor(original);
  TF_DeleteStatus(status);
  return NULL;
}

static void threads(void) {
  pthread_t workers[4];
  for (int i = 0; i < 4; i++)
    pthread_create(&workers[i], NULL, with_own_executor, i % 2 ? "" : NULL);
  count_to(50);
  for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
  CHECK(thread_is_async());
}

static TFE_CancellationManager* manager;

static void note_cancellation(void* calls) {
  CHECK(TFE_CancellationManagerIsCancelling(manager) &&
        !TFE_CancellationManagerIsCancelled(manager));
  CHECK(!TFE_CancellationManagerTryDeregisterCallback(manager, 0));
  ++*(int*)calls;
}

static void callbacks(void) {
  manager = TFE_NewCancellationManager();
  int calls = 0;
  TFE_CancelCallback callback = {note_cancellation, &calls};
  TFE_CancellationToken tokens[3];
  for (int i = 0; i < 3; i++) tokens[i] = TFE_CancellationManagerGetToken(manager);
  CHECK(TFE_CancellationManagerRegisterCallback(manager, tokens[0], &callback, "kept"));
  CHECK(TFE_CancellationManagerRegisterCallback(manager, tokens[1], &callback, "withdrawn"));
  CHECK(TFE_CancellationManagerDeregisterCallback(manager, tokens[1]));
  CHECK(!TFE_CancellationManagerIsCancelled(manager));
  TFE_CancellationManagerStartCancel(manager);
  TFE_CancellationManagerStartCancel(manager);
  CHECK(calls == 1 && TFE_CancellationManagerIsCancelled(manager));
  CHECK(!TFE_CancellationManagerRegisterCallback(manager, tokens[2], &callback, "late"));
  CHECK(!TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  TFE_DeleteCancellationManager(manager);
}

static void* cancel_soon(void* unused) {
  usleep(100 * 1000);
  TFE_CancellationManagerStartCancel(manager);
  return unused;
}

static void cancelling_an_endless_loop(void) {
  add_function(context, "always", "Equal");
  add_function(context, "same", "Maximum");
  TFE_TensorHandle* one = scalar(1);
  TFE_Op* op = new_op(context, "While", NULL, NULL, NULL);
  TFE_OpAddInputList(op, &one, 1, status);
  TFE_OpSetAttrFunctionName(op, "cond", "always", 6);
  TFE_OpSetAttrFunctionName(op, "body", "same", 4);
  manager = TFE_NewCancellationManager();
  TFE_OpSetCancellationManager(op, manager, status);
  pthread_t canceller;
  pthread_create(&canceller, NULL, cancel_soon, NULL);
  TFE_TensorHandle* result = try_run(op);
  if (thread_is_async()) TFE_ContextAsyncWait(context, status);
  CHECK_CODE(status, TF_CANCELLED);
  pthread_join(canceller, NULL);
  TFE_DeleteCancellationManager(manager);
  TFE_DeleteTensorHandle(result), TFE_DeleteTensorHandle(one);
}

int main(void) {
  status = TF_NewStatus();
  callbacks();
  for (int is_async = 0; is_async < 2; is_async++) {
    context = new_context(is_async);
    CHECK(thread_is_async() == is_async);
    count_to(20);
    cancelling_an_endless_loop();
    if (is_async) errors_stick_until_cleared(), threads();
    TFE_DeleteContext(context);
  }
  TF_DeleteStatus(status);
}
