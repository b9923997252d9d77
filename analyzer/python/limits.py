"""How much of a project's Python is followed. What lies past a limit is unknown."""

# Statements and calls, for one launch. One call may use nine tenths of those that are left.
MAX_STEPS = 60_000
# For a script whose name says that it evaluates, converts or serves.
MAX_STEPS_OF_OTHER_WORK = 1_500
# For building a network, which seldom decides anything about the run.
MAX_NETWORK_STEPS = 800
# For building the datasets of one class. Nothing is known of further ones.
MAX_DATASET_STEPS = 4_000
# For a function that a loop calls, and whose text shows no sign of training.
MAX_ASIDE_STEPS = 150
# After the command line is parsed, in a program of a framework whose training loop is known without evaluating it.
MAX_STEPS_AFTER_PARSING = 2_000
# The same for verl, whose driver sets much up before it checks its config.
MAX_STEPS_TO_WORKERS = 6_000
# In a survey of many files: after the parser, in all, and in all for a script that builds a trainer.
MAX_SURVEY_STEPS_AFTER_PARSING = 150
MAX_SURVEY_STEPS = 2_500
MAX_SURVEY_STEPS_TO_TRAINER = 6_000
# For all the launches of one analysis. Those that come later are evaluated as in a survey.
MAX_STEPS_OF_ANALYSIS = 300_000
# For trying one value on one function that the evaluation of the launch did not get to.
MAX_PROBE_STEPS = 2_000
MAX_CALL_DEPTH = 30
MAX_MODULES = 160
# The Python files in which the name of a registry's entry is searched for.
MAX_SEARCHED_FILES = 2_000
# A syntax tree takes up to 300 times the memory of its text.
MAX_MODULE_LENGTH = 500_000
MAX_TOTAL_LENGTH = 2_500_000
# A longer loop is evaluated once, with its index as a symbol.
MAX_UNROLLED = 1_000
MAX_ITEMS = 5_000
MAX_TEXT_LENGTH = 20_000
MAX_INTEGER_BITS = 256
# The operations in the sum that a value remembers.
MAX_TERM_SIZE = 400
# The objects that one variable may stand for after branches on unknown conditions.
MAX_ALTERNATIVES = 4
