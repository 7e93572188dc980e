/* The `rmsnorm` command. This file prepares the process, finds the subcommand and hands it the rest
 * of the command line. A new subcommand is a module in commands/ and a row in the table below. */
#include <argp.h>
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
#include "cli/commands/inputs.h"
#include "cli/commands/layers.h"
#include "cli/options/command_line.h"
#include "cli/options/groups.h"
#include "cli/options/values.h"
#include "cli/report/exit_status.h"
#include "cli/report/text.h"
#include "common/status.h"

typedef struct subcommand {
    const char *name;
    /* argv[0] is "rmsnorm NAME", which argp prints in messages. */
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommand;

static const subcommand subcommands[] = {
    {"backends", backends_command, "List the backends, their devices and what they can do"},
    {"backward", backward_command, "Write the gradients dx, dweight, dbias and dgate"},
    {"bench", bench_command, "Time a backend beside its copy rate"},
    {"check", check_command, "Compare two backends, and say which one is wrong"},
    {"conform", conform_command, "Run the conformance suite on a backend"},
    {"demo", demo_command, "Run a built-in example on the backends"},
    {"diff", diff_command, "Compare two saved results"},
    {"explain", explain_command, "Judge another engine's result, and say why it differs"},
    {"forward", forward_command, "Normalize a tensor file"},
    {"inputs", inputs_command, "Write the inputs that show `explain` the most about an engine"},
    {"layers", layers_command, "List a model's norms and their conventions"},
};
enum { SUBCOMMAND_COUNT = sizeof subcommands / sizeof *subcommands };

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
    argp_err_exit_status = EXIT_ERROR;
}

/* getopt prints an unknown flag without escaping it, and a wildcard can turn a file's name into
 * one. */
static rms_status require_printable_flags(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (argv[i][0] == '-' && !is_printable(argv[i]))
            return FAIL(RMS_ERROR_ARGUMENT, "the option '%s' is not plain text", argv[i]);
    }
    return RMS_OK;
}

/* --- Without a subcommand --- */

static error_t parse_top_level(int key, char *text, struct argp_state *state) {
    switch (key) {
    case 'V': printf("rmsnorm %s\n", rms_version()); exit(EXIT_OK);
    case ARGP_KEY_ARG: usage_error(state, "there is no command '%s'", text);
    case ARGP_KEY_NO_ARGS:
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* --help and --version exit from inside the parser. Anything else is a usage error. */
static int run_without_subcommand(int argc, char **argv) {
    enum { FIXED_ENTRIES = 2, LAST_GROUP = -1 };
    /* argp ends the list at the first entry of zeros. */
    struct argp_option list[FIXED_ENTRIES + SUBCOMMAND_COUNT + 1] = {
        {.name = "version", .key = 'V', .doc = "Print the version", .group = LAST_GROUP},
        {.doc = "Commands:", .group = COMMAND_GROUP},
    };
    for (int i = 0; i < SUBCOMMAND_COUNT; i++) {
        list[FIXED_ENTRIES + i] = (struct argp_option){.name = subcommands[i].name,
                                                       .flags = OPTION_DOC | OPTION_NO_USAGE,
                                                       .doc = subcommands[i].summary};
    }
    const struct argp parser = {
        .options = list,
        .parser = parse_top_level,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "RMSNorm, forward and backward, on loadable backends.\v"
               "Each command has its own --help. The exit status is 0 if all is fine, 1 if a "
               "comparison failed, and 2 for anything else.\n\n"
               "Example:\n  rmsnorm forward x.npy --weight w.npy -o y.npy",
    };
    parse_command_line(&parser, NULL, (accepted_flags){.backend = true, .json = true}, argc, argv);
    return EXIT_ERROR;
}

/* --- With a subcommand --- */

static const subcommand *subcommand_named(const char *name) {
    for (int i = 0; i < SUBCOMMAND_COUNT; i++) {
        if (strcmp(name, subcommands[i].name) == 0) return &subcommands[i];
    }
    return NULL;
}

/* Returns the subcommand's index in argv, or 0. It must be the first word, unless flags come first.
 * In that case it is the first word that names one. */
static int find_subcommand(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (subcommand_named(argv[i])) return i;
        if (argv[1][0] != '-') break;
    }
    return 0;
}

int main(int argc, char **argv) {
    prepare_process();
    if (require_printable_flags(argc, argv) != RMS_OK) return report_last_error();

    static char program_name[32] = "rmsnorm";
    argv[0] = program_name;
    const int index = find_subcommand(argc, argv);
    if (index == 0) return run_without_subcommand(argc, argv);

    /* Take the subcommand's name out of argv, by moving the words before it one place on. */
    const subcommand *chosen = subcommand_named(argv[index]);
    memmove(argv + 1, argv, (size_t)index * sizeof *argv);
    (void)snprintf(program_name, sizeof program_name, "rmsnorm %s", chosen->name);
    return chosen->run(argc - 1, argv + 1);
}
