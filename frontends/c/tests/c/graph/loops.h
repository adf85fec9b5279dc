// A loop for the tests to use.
#include "build.h"

// `start * factor ** times`, by a loop over the count, the product and the factor.
static inline TF_Output power(const char* name, TF_Output start, TF_Output factor, int times) {
  TF_Graph* outer = graph;
  char counter[64];
  sprintf(counter, "%s_zero", name);
  TF_Output inputs[] = {integer(counter, 0), start, factor}, outputs[3];
  TF_WhileParams loop = TF_NewWhile(outer, inputs, 3, status);
  CHECK_OK(status);
  loop.name = name;
  graph = loop.cond_graph;
  loop.cond_output = binary("Less", "less", loop.cond_inputs[0], integer("times", times));
  graph = loop.body_graph;
  loop.body_outputs[0] = binary("Add", "next", loop.body_inputs[0], integer("one", 1));
  loop.body_outputs[1] = binary("Mul", "product", loop.body_inputs[1], loop.body_inputs[2]);
  loop.body_outputs[2] = loop.body_inputs[2];
  graph = outer;
  TF_FinishWhile(&loop, status, outputs);
  CHECK_OK(status);
  return outputs[1];
}
