#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"backends", cli_backends, "List the backends, their devices and what they can do"},
    {"backward", cli_backward, "Write the gradients dx, dweight and dgate"},
    {"bench", cli_bench, "Time a backend beside its copy rate"},
    {"check", cli_check, "Compare two backends, and say which one is wrong"},
    {"conform", cli_conform, "Run the conformance suite on a backend"},
    {"demo", cli_demo, "Run a built-in example on the backends"},
    {"diff", cli_diff, "Compare two saved results"},
    {"explain", cli_explain, "Judge another engine's result, and say why it differs"},
    {"forward", cli_forward, "Normalize a tensor file"},
    {"layers", cli_layers, "List a model folder's norms and their conventions"},
};
enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static error_t parse(int key, char *text, struct argp_state *state) {
    switch (key) {
    case 'V': printf("rmsnorm %s\n", rms_version()); exit(CLI_FINE);
    case ARGP_KEY_ARG: cli_usage_error(state, "there is no command '%s'", text);
    case ARGP_KEY_NO_ARGS:
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static int run_without_command(int argc, char **argv) {
    struct argp_option options[COMMAND_COUNT + 3] = {
        {.name = "version", .key = 'V', .doc = "Print the version", .group = -1},
        {.doc = "Commands:", .group = 1},
    };
    for (int i = 0; i < COMMAND_COUNT; i++) {
        options[i + 2] = (struct argp_option){.name = commands[i].name,
                                              .flags = OPTION_DOC | OPTION_NO_USAGE,
                                              .doc = commands[i].summary};
    }
    const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "RMSNorm, forward and backward, on loadable backends.\v"
               "Each command has its own --help. The exit status is 0 if all is fine, 1 if a "
               "comparison failed, and 2 for anything else.\n\n"
               "Example:\n  rmsnorm forward x.npy --weight w.npy -o y.npy",
    };
    cli_parse(&argp, NULL, CLI_BACKEND | CLI_JSON, argc, argv);
    return CLI_FAILED;
}

/* The command is the first word. If options come first, it is the first word that names one. */
static const struct command *find_command(int argc, char **argv, int *position) {
    for (*position = 1; *position < argc; ++*position) {
        for (int i = 0; i < COMMAND_COUNT; i++) {
            if (strcmp(argv[*position], commands[i].name) == 0) return &commands[i];
        }
        if (argv[1][0] != '-') break;
    }
    return NULL;
}

/* Runs at exit, so that it also covers --help. */
static void check_stdout(void) {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout)) return;
    const char *why = errno ? strerror(errno) : "an earlier write failed";
    /* No message if the reader closed the pipe, as `head` does. */
    struct pollfd reader = {.fd = STDOUT_FILENO};
    if (poll(&reader, 1, 0) != 1) {
        cli_status(rms_set_error(RMS_ERROR_IO, "cannot write to standard output: %s", why));
    }
    _exit(CLI_FAILED);
}

static void prepare_process(void) {
    /* A file opened later must not become a closed stdout or stderr. Writes to these still fail. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd) exit(CLI_FAILED);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)atexit(check_stdout);
    argp_err_exit_status = CLI_FAILED;
}

/* getopt prints an unknown option unescaped, and a wildcard can turn a file's name into one. */
static rms_status check_option_names(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (argv[i][0] == '-' && strcmp(argv[i], cli_safe(argv[i]).text) != 0) {
            return rms_set_error(RMS_ERROR_ARGUMENT, "the option '%s' is not plain text", argv[i]);
        }
    }
    return RMS_OK;
}

int main(int argc, char **argv) {
    static char name[32] = "rmsnorm";
    prepare_process();
    if (cli_status(check_option_names(argc, argv)) != CLI_FINE) return CLI_FAILED;
    argv[0] = name;
    int position;
    const struct command *command = find_command(argc, argv, &position);
    if (!command) return run_without_command(argc, argv);

    /* The command gets every other word, also the options typed before its name. */
    memmove(argv + 1, argv, (size_t)position * sizeof *argv);
    (void)snprintf(name, sizeof name, "rmsnorm %s", command->name);
    return command->run(argc - 1, argv + 1);
}
