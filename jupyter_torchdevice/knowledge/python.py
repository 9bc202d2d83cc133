"""What Python's own library, and small helpers such as tqdm, do with the values that they are given."""

from .library import Library

PYTHON = Library(
    behaviours={
        "harmless": """builtins.* math.* time.* re.* string.* datetime.* os.path.* warnings.* json.{dumps,
            loads} os.{getcwd,listdir,cpu_count} glob.* platform.* gc.* pprint.* typing.* sys.*
            IPython.* logging.* <iterator>.* itertools.* contextlib.* random.seed <file>.{flush,close,tell}
            <effect>.{exists,is_file,is_dir,read_text,read_bytes,glob,rglob,iterdir,get_last_lr}""",
        "plain-method": "<plain>.*",
        "draw": "random.*",
        "print": "builtins.print",
        "open": "builtins.open {io,gzip,bz2,lzma,codecs}.open",
        "file-use": "<file>.*",
        "path": "pathlib.{Path,PurePath,Path.cwd,Path.home}",
        "effect": """builtins.{input,delattr} os.* shutil.* pathlib.* subprocess.* pickle.dump json.dump wandb.*
            random.shuffle tqdm.*.write""",
        "unknown": "builtins.{eval,exec,globals,locals,vars,get_ipython,__import__} <plain>.{pop,get}",
        "number": "builtins.{int,float,round,len}",
        "truth": "builtins.bool",
        "range": "builtins.range tqdm.{trange,*.trange}",
        "sequence": "builtins.{list,tuple,set,sorted,reversed} collections.deque",
        "iterator": """builtins.iter itertools.{cycle,islice} tqdm.{tqdm,*.tqdm,tqdm_notebook} rich.progress.track
            fastprogress.*{progress,master}_bar""",
        "mapping": "builtins.dict collections.OrderedDict",
        "default-mapping": "collections.defaultdict",
        "namespace": "types.SimpleNamespace argparse.Namespace",
        "record-class": "collections.namedtuple",
        "field": "dataclasses.field",
        "next": "builtins.next",
        "enumerate": "builtins.enumerate",
        "zip": "builtins.zip itertools.product",
        "chain": "itertools.chain",
        "map": "builtins.map",
        "filter": "builtins.filter",
        "choice": "random.choice",
        "choices": "random.{sample,choices}",
        "total": "builtins.{sum,max,min}",
        "absolute": "builtins.{abs,pow}",
        "isinstance": "builtins.isinstance",
        "hasattr": "builtins.hasattr",
        "getattr": "builtins.getattr",
        "setattr": "builtins.setattr",
        "super": "builtins.super",
        "type": "builtins.type",
        "method-kind": "builtins.{property,staticmethod,classmethod} functools.cached_property",
        "partial": "functools.partial",
        "deep-copy": "copy.{deepcopy,copy}",
        "decorator": "functools.{wraps,lru_cache,cache} dataclasses.dataclass contextlib.contextmanager",
        "same": "contextlib.unchanged",
        "entered": "contextlib.entered",
        "environment": "os.{getenv,environ.get}",
        "parser": "argparse.ArgumentParser",
        "parser-option": "<parser>.add_argument",
        "parser-result": "<parser>.{parse_args,parse_known_args}",
        "append": "<container>.{append,appendleft,add,insert}",
        "extend": "<container>.{extend,update}",
        "lookup": "<container>.{get,pop,popleft,setdefault}",
        "view-of": "<container>.{items,values,keys}",
        "copy-of": "<container>.copy",
        "rearrange": "<container>.*",
    }
)
