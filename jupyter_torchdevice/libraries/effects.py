"""What a re-run has to know of the libraries: their random numbers and their iterators."""

# Each call that seeds, with the packages whose draws it makes repeatable.
SEEDS = {
    **dict.fromkeys(("torch.manual_seed", "torch.random.manual_seed"), ("torch",)),
    "numpy.random.seed": ("numpy",),
    "random.seed": ("random",),
}

SEEDING = frozenset("manual_seed seed set_seed seed_everything".split())  # in any library
# The behaviours that make something to be trained, and those that draw with no effect to say so: a layer's first
# weights, a split, dropout.
MAKES_WEIGHTS = frozenset("layer recurrent-layer model trainer optimizer parameter".split())
DRAWS = frozenset("layer recurrent-layer model trainer split split-each forward".split())
GENERATOR_METHODS = frozenset(
    f"<array>.{name}"
    for name in "random rand randn randint integers normal standard_normal uniform choice permutation sample".split()
)

# The functions that write a file, in NumPy and the libraries around it.
SAVES = frozenset("save savez savez_compressed savetxt tofile to_csv to_parquet to_pickle imwrite imsave".split())

# The functions that give the items of their first argument, and show the progress.
PROGRESS_BARS = ("tqdm", "tqdm_notebook", "progress_bar", "track")
# The functions that give a loop the same items when its header is evaluated again.
REPEATABLE = frozenset(
    """range trange len min max int round ceil floor sorted reversed list tuple arange linspace items keys values size
    split chunk unbind tolist state_dict parameters named_parameters children named_children
    modules named_modules""".split()
)

# The optimizers that have a state from their first step on.
KEEP_STATE = frozenset("Adam AdamW Adamax NAdam RAdam RMSprop Adadelta".split())

# The methods that change nothing, on a value that the flow knows only to be no tensor: a string, a time, a match.
PLAIN_READS = frozenset(dir(str) + dir(int) + dir(float)).union(
    """decode numel total_seconds strftime isoformat group groups match search findall sub keys values items copy
    exists is_file is_dir glob iterdir read_text debug info warning""".split()
)

# These only keep a file, to write to it later.
FILE_WRITERS = ("writer", "DictWriter", "Pickler")

CLOCKS = (
    *(f"time.{clock}{unit}" for clock in ("time", "perf_counter", "monotonic") for unit in ("", "_ns")),
    "timeit.default_timer",
    "datetime.datetime.now",
)
# The behaviours that only add to an accelerator's queue. An optimizer's step is left out: a whole training run keeps
# the queue full, so its time is right with no wait.
ONLY_QUEUE = frozenset(
    "compute strict cast detach view pieces extreme loss forward backward describe like-factory set-mode".split()
)
# By their last name, the calls that wait for that queue whatever their behaviour, or that may.
MAY_WAIT = frozenset(
    """synchronize wait query elapsed_time sleep empty_cache masked_select repeat_interleave bincount multinomial
    where argwhere one_hot inv inverse solve cholesky tensor as_tensor""".split()
)
