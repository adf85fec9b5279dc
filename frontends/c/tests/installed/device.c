// With examples/c-plugins/toy.c in tenon/plugins beside the library, sessions prefer its device.
#include "graph/build.h"

static bool is_on_toy;

static void listen(const char* line) {
  is_on_toy |= strstr(line, "(Relu)") != NULL && strstr(line, "device:TOY:0") != NULL;
}

static bool runs_on_toy(const void* config, size_t size) {
  is_on_toy = false;
  TF_Session* session = configured_session(config, size);
  CHECK(run(session, named("x"), -3, named("y")) == 0);
  end_session(session);
  return is_on_toy;
}

#define LOG_PLACEMENT "\x40\x01"
#define NO_TOYS "\x0a\x07\x0a\x03TOY\x10\x00"

static void the_device_is_used_unless_the_config_hides_it(void) {
  unary("Relu", "y", placeholder("x"));
  CHECK(runs_on_toy(BYTES(LOG_PLACEMENT)) && !runs_on_toy(BYTES(LOG_PLACEMENT NO_TOYS)));
}

int main(void) {
  TF_RegisterLogListener(listen);
  test(the_device_is_used_unless_the_config_hides_it);
}
