// A socket whose peer is gone is an error, but a broken standard output still ends the program.
#include "build.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  signal(SIGPIPE, SIG_DFL);
  TF_InitMain("", NULL, NULL);
  int ends[2], outcome;
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && close(ends[0]) == 0);
  CHECK(write(ends[1], "x", 1) == -1 && errno == EPIPE);

  if (fork() == 0) {
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 1) == 1);
    _exit(write(1, "x", 1));
  }
  CHECK(wait(&outcome) > 0 && WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGPIPE);
}
