// Formats the messages of logging.h, and hands them to logging.rs.
#include <stdarg.h>
#include <stdio.h>

void (*tenon_tf_log_sink)(int severity, const char* message);

enum { VERBOSE = -1 };

static void format_and_log(int severity, const char* format, va_list arguments) {
  char message[4096];
  if (vsnprintf(message, sizeof message, format, arguments) >= 0) {
    tenon_tf_log_sink(severity, message);
  }
}

void tenon_tf_log(int severity, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  format_and_log(severity, format, arguments);
  va_end(arguments);
}

void tenon_tf_vlog(int verbosity, const char* format, ...) {
  (void)verbosity;
  va_list arguments;
  va_start(arguments, format);
  format_and_log(VERBOSE, format, arguments);
  va_end(arguments);
}
