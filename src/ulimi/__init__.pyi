from .common.errors import UlimiError as UlimiError
from .corpus.layouts import read_corpus as read_corpus
from .corpus.prepare import prepare as prepare
from .evaluation.figures import Evaluation as Evaluation
from .inference.results import Result as Result
from .inference.results import Segment as Segment
from .inference.results import Verdict as Verdict
from .inference.stream import Stream as Stream
from .model.model import Model as Model
from .model.model import download as download
from .model.model import identify as identify
from .model.model import load as load
from .recipes import load_recipe as load_recipe
from .recipes import recipe_names as recipe_names
from .runtime.progress import show_progress as show_progress
from .stats.estimators import GMM as GMM
from .stats.estimators import HMM as HMM
from .stats.estimators import MAP as MAP
from .studies.audit import audit as audit
from .studies.experiment import experiment as experiment
from .studies.feature_export import export_features as export_features
from .studies.report import report as report
from .training.fitting import add as add
from .training.fitting import train as train

__version__: str
