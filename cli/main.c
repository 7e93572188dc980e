/* The `rmsnorm` command. This file prepares the process, finds the subcommand and hands it the rest
 * of the command line. A new subcommand is a module in commands/ and a row in `subcommands`. */
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <rmsnorm/runtime.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands/backends.h"
#include "cli/commands/backward.h"
#include "cli/commands/bench.h"
#include "cli/commands/check.h"
#include "cli/commands/conform.h"
#include "cli/commands/demo.h"
#include "cli/commands/diff.h"
#include "cli/commands/explain.h"
#include "cli/commands/forward.h"
#include "cli/commands/help.h"
#include "cli/commands/inputs.h"
#include "cli/commands/layers.h"
#include "cli/help/completion.h"
#include "cli/help/pages.h"
#include "cli/options/command_line.h"
#include "cli/report/exit_status.h"

/* --- The process --- */

/* Output that did not arrive is a failure. This runs at exit, so that it also covers --help. */
static void fail_if_stdout_failed(void) {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout)) return;
    const char *reason = errno ? strerror(errno) : "an earlier write failed";
    /* A reader that closed the pipe, as `head` does, wants no message. With no events asked for,
     * poll reports only a broken descriptor. */
    struct pollfd output = {.fd = STDOUT_FILENO};
    const bool reader_has_left = poll(&output, 1, 0) == 1;
    if (!reader_has_left)
        (void)fprintf(stderr, "rmsnorm: cannot write to standard output: %s\n", reason);
    _exit(EXIT_ERROR);
}

/* If stdout or stderr is closed, the next file that we open would get its number, and reports would
 * go into that file. A read-only /dev/null takes the number instead, so writes to it still fail. */
static void occupy_closed_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd) exit(EXIT_ERROR);
    }
}

static void prepare_process(void) {
    occupy_closed_descriptors();
    /* A write to a closed pipe, or past the limit on a file's size, then returns an error, and does
     * not kill the process. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    /* Names are UTF-8 in any locale. Numbers keep the C locale's decimal point. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)atexit(fail_if_stdout_failed);
}

/* --- Without a subcommand --- */

static void add_version_flag(flag_list *list) {
    add_flag(list, (flag_info){.name = "version", .letter = 'V', .help = "Print the version"});
}

static void print_version(void *input, const flag_info *flag, const char *text) {
    (void)input, (void)flag, (void)text;
    printf("rmsnorm %s\n", rms_version());
    exit(EXIT_OK);
}

/* --help and --version exit from inside the parser. Anything else is a usage error. */
static int run_without_subcommand(const invocation *call) {
    (void)parse_command_line(call, NULL);
    print_help(stderr, call->program);
    return EXIT_ERROR;
}

/* --- The program --- */

/* In the order of the help. */
static const command_info *const subcommands[] = {
    &demo_command,
    &backends_command,
    &forward_command,
    &backward_command,
    &layers_command,
    &check_command,
    &diff_command,
    &explain_command,
    &inputs_command,
    &conform_command,
    &bench_command,
    &help_command,
    NULL,
};

static const command_info program = {
    .summary = "compute, compare and time RMSNorm on loadable backends",
    .usage = "COMMAND [ARGUMENT...] [OPTION...]",
    .description = "Compute RMSNorm and its gradients on tensors in files, compare backends with "
                   "each other, and judge the results of other engines. Run "
                   "`rmsnorm help COMMAND` for a command's options and examples.",
    .examples = "rmsnorm demo\n"
                "rmsnorm forward x.npy --weight w.npy -o y.npy\n"
                "rmsnorm check cpu reference\n"
                "rmsnorm explain x.npy theirs.npy --weight w.npy",
    .accepted = {.backend = true, .json = true},
    .add_own_flags = add_version_flag,
    .record_own_flag = print_version,
    .run = run_without_subcommand,
    .subcommands = subcommands,
};

int main(int argc, char **argv) {
    prepare_process();
    if (argc > 1 && strcmp(argv[1], "--complete") == 0) {
        print_completions(&program, argc - 2, argv + 2);
        return EXIT_OK;
    }

    const int words_before = find_subcommand(&program, argc - 1, argv + 1);
    if (words_before < 0) return program.run(&(invocation){&program, &program, argc, argv});

    /* Take the subcommand's name out of argv, by moving all that is before it one place on. */
    const command_info *chosen = subcommand_named(&program, argv[1 + words_before]);
    memmove(argv + 1, argv, (size_t)(1 + words_before) * sizeof *argv);
    return chosen->run(&(invocation){&program, chosen, argc - 1, argv + 1});
}
