/* Calls the exported policy from C. At rest, it must ask for no action. */
#include <reprise/c_api.h>
#include <stdbool.h>
#include <stdio.h>

int main(int count, char** arguments) {
  rp_program* program = rp_program_load(count == 2 ? arguments[1] : "policy.program");
  rp_workspace* workspace = program != NULL ? rp_workspace_new(program) : NULL;
  if (workspace == NULL) {
    fprintf(stderr, "%s\n", rp_last_error());
    return 1;
  }
  for (size_t i = 0; i < rp_program_output_count(program); ++i) {
    const rp_port* port = rp_program_output(program, i);
    printf("%s: %zu bytes of %s\n", port->path, port->bytes, port->dtype);
  }

  const float state[12] = {0};
  float action[4] = {1}, jacobian[4][12];
  bool saturated = true;
  const char* failure = rp_run(workspace, (const void*[]){state}, (void*[]){action, jacobian, &saturated});
  if (failure != NULL) fprintf(stderr, "%s\n", failure);

  rp_workspace_free(workspace);
  rp_program_free(program);
  return action[0] == 0 && !saturated ? 0 : 1;
}
