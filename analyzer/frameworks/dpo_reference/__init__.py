"""The reference DPO trainer, eric-mitchell/direct-preference-optimization, and its copies."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

PYTHON = Package("python", "3.0", "3.14")
DECLARATIONS = (
    Declaration(
        "dpo-reference",
        "DPO paper's trainer",
        "dpo_reference.framework:DpoReference",
        hints="exp_name= loss=dpo loss=sft n_examples=",
        packages=(PYTHON,),
        log_lines=(r"(?:train|eval) stats after \d",),
    ),
)
