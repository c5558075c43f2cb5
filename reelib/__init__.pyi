from . import cascade as cascade
from . import papers as papers
from . import photo as photo
from . import virtual as virtual
from .io.logs import read_log as read_log
from .io.model_files import load as load
from .io.model_files import save as save
from .io.tables import read_table as read_table
