// Loading, running and deleting a model again and again leaves memory as it was.
// $LOADS says how often, since a build with no optimization is slow.
#include "digits.h"

#include <malloc.h>

static void load_run_and_delete(void) {
  TF_Session* session = load(DIGITS "saved_model", "serve", NULL);
  CHECK_OK(status);
  check_digit(session);
  end_session(session);
}

typedef struct Usage {
  long heap, resident;
} Usage;

static Usage usage_after(int loads) {
  for (int i = 0; i < loads; i++) test(load_run_and_delete);
  Usage usage = {.heap = mallinfo2().uordblks / 1024};
  FILE* pages = fopen("/proc/self/statm", "r");
  CHECK(fscanf(pages, "%*d %ld", &usage.resident) == 1 && fclose(pages) == 0);
  return usage;
}

int main(void) {
  const char* wish = getenv("LOADS");
  int loads = wish ? atoi(wish) : 10;
  Usage before = usage_after(1 + loads / 10), after = usage_after(loads);
  printf("%d loads: heap %ld to %ld KiB, resident %ld to %ld pages\n", loads, before.heap,
         after.heap, before.resident, after.resident);
  // malloc counts its own caches as in use, and they fill slowly, to at most this.
  CHECK(after.heap - before.heap < 256);
  if (loads >= 100) CHECK(after.resident - before.resident < 256);
}
