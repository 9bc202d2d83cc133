"""What NumPy and the libraries that are built on it do. They read only the CPU's memory."""

import re

from .library import Library

ARRAYS = Library(
    behaviours={
        "host": "{numpy,pandas,scipy,sklearn,skimage,PIL,cv2,imageio,librosa,umap,networkx}.* <array>.*",
        "plot": "{matplotlib,mpl_toolkits,pylab,seaborn,plotly}.* <plot>.*",
        "array-of-doubles": """numpy.{zeros,ones,empty,full,eye,identity,linspace,logspace,loadtxt,genfromtxt}
            numpy.random.{rand,randn,random,normal,uniform,standard_normal,multivariate_normal}""",
        "labelled-doubles": "sklearn.datasets.make_*",
        "array-of": """numpy.{array,asarray,asanyarray,ascontiguousarray,stack,vstack,hstack,concatenate,column_stack,
            copy,transpose,reshape,squeeze,expand_dims,tile,repeat,pad,flip,clip,float32,float64,arange,
            cumsum,cumprod,diff,roll}""",
        "array-method": "<array>.{reshape,ravel,transpose,squeeze,view,swapaxes,flatten,copy,to_numpy,astype}",
        "array-total": """numpy.{sum,mean,std,var,max,min,amax,amin,prod,argmax,argmin,median,average,any,all}
            <array>.{sum,mean,std,var,max,min,prod,argmax,argmin,any,all,item,tolist}""",
        "elementwise": "numpy.{sqrt,exp,log,log2,log10,sin,cos,tan,tanh,abs,absolute,floor,ceil,power,square,sign}",
        "split-each": "sklearn.model_selection.train_test_split",
        "real-number": "math.*",
        "effect": "numpy.random.seed",
    }
)

FACTS = ("shape", "size", "ndim", "dtype", "columns", "name")  # the attributes that are no array
NUMBERS = ("pi", "e", "inf", "nan", "tau")
# These take a tensor as it is, and ask it for a number or for text.
FORMATS_ONLY = frozenset("title xlabel ylabel set_title set_xlabel set_ylabel suptitle figure subplot subplots".split())
# Besides the classes, these give the estimator that they are given, or one that holds it.
GIVE_AN_ESTIMATOR = ("fit", "partial_fit", "set_params", "make_pipeline")
# These change the array, table or estimator that is their first argument.
MUTATORS = frozenset(
    """sort fill shuffle resize partial_fit insert pop update put save savetxt to_csv savefig
    copyto putmask place put_along_axis fill_diagonal""".split()
)
# These leave the arrays that they are given as they are. One with a capital is a class.
READS_ONLY = re.compile(
    r"(partial_)?fit|save\w*|to_\w+|assert_\w+|im(write|save|show)|dump|log|add_\w+|append|info|predict\w*|[A-Z]\w+"
)
