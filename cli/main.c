#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"backends", cli_backends, "List the backends, their devices and what they can do"},
    {"backward", cli_backward, "Write the gradients dx and dweight"},
    {"check", cli_check, "Compare two backends, and say which one is wrong"},
    {"conform", cli_conform, "Run the conformance suite on a backend"},
    {"diff", cli_diff, "Compare two saved results"},
    {"forward", cli_forward, "Normalize a tensor file"},
    {"layers", cli_layers, "List a model folder's norms and their conventions"},
};
enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

typedef struct choice {
    const struct command *command;
    int position; /* of its name in argv */
} choice;

static error_t parse(int key, char *text, struct argp_state *state) {
    choice *chosen = state->input;
    switch (key) {
    case 'V': printf("rmsnorm %s\n", rms_version()); exit(CLI_FINE);
    case ARGP_KEY_NO_ARGS:
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
        exit(CLI_FAILED);
    case ARGP_KEY_ARG:
        for (int i = 0; i < COMMAND_COUNT; i++) {
            if (strcmp(text, commands[i].name) == 0)
                *chosen = (choice){&commands[i], state->next - 1};
        }
        if (!chosen->command) cli_usage_error(state, "there is no command '%s'", text);
        state->next = state->argc;
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static choice choose(int argc, char **argv) {
    struct argp_option options[COMMAND_COUNT + 4] = {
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
    choice chosen = {0};
    cli_parse(&argp, &chosen, CLI_BACKEND | CLI_JSON, argc, argv);
    return chosen;
}

/* Runs at exit, so that it also covers --help. */
static void check_stdout(void) {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout)) return;
    cli_status(rms_set_error(RMS_ERROR_IO, "cannot write to standard output: %s",
                             strerror(errno ? errno : EIO)));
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

int main(int argc, char **argv) {
    static char name[32] = "rmsnorm";
    prepare_process();
    argv[0] = name;
    const choice chosen = choose(argc, argv);

    /* The command gets every other word, also the options typed before its name. */
    memmove(argv + 1, argv, (size_t)chosen.position * sizeof *argv);
    (void)snprintf(name, sizeof name, "rmsnorm %s", chosen.command->name);
    return chosen.command->run(argc - 1, argv + 1);
}
