"""Groups of categories that are treated alike."""

# These explain any error around them: a compiler, a test or a data loader that meets one is not at fault.
MACHINE_FAULTS = frozenset({"gpu_oom", "gpu_fault", "host_oom", "disk_full"})

# The findings of tools that can report any number of faults in the code.
DIAGNOSTICS = frozenset({"compile_error", "lint", "type_check"})

# Verdicts on a training that ran to its end, and so wrote its files.
RESULT_CHECKS = frozenset({"loss_diff", "approval_missing", "kpi_regression"})

# A program seldom survives these.
FATAL = MACHINE_FAULTS | {
    "checkpoint_missing",
    "collective",
    "crash",
    "dataloader_crash",
    "hang",
    "loss_nan",
    "runner_lost",
    "timeout",
}
