"""The checks, one in each file. A new rule is added to RULES and to docs/rules.md."""

from ..rule import Rule
from .ambiguous_scalar import ambiguous_scalar
from .block_order import block_order
from .changed_default import changed_default
from .constant_condition import constant_condition
from .cross_loop_link import cross_loop_link
from .curly_quotes import curly_quotes
from .cut_at_hash import cut_at_hash
from .cycle import cycle
from .disabled_engine import disabled_engine
from .duplicate_key import duplicate_key
from .duplicate_label import duplicate_label
from .duplicate_parameter import duplicate_parameter
from .empty_field import empty_field
from .empty_loop import empty_loop
from .forbidden_code import forbidden_code
from .forbidden_field import forbidden_field
from .ignored_value import ignored_value
from .incomplete_block import incomplete_block
from .invalid_branches import invalid_branches
from .invalid_credential import invalid_credential
from .invalid_default import invalid_default
from .invalid_error_code import invalid_error_code
from .invalid_finally import invalid_finally
from .invalid_json_schema import invalid_json_schema
from .invalid_name import invalid_name
from .invalid_setting import invalid_setting
from .invalid_value import invalid_value
from .json_comment import json_comment
from .json_filter_in_text import json_filter_in_text
from .json_not_yaml import json_not_yaml
from .literal_secret import literal_secret
from .loop_variable import loop_variable
from .method_for_field import method_for_field
from .mismatched_comparison import mismatched_comparison
from .missing_field import missing_field
from .model_judged_branch import model_judged_branch
from .no_blocks import no_blocks
from .no_default_branch import no_default_branch
from .not_a_list import not_a_list
from .nothing_to_validate import nothing_to_validate
from .output_may_be_missing import output_may_be_missing
from .output_not_ready import output_not_ready
from .output_parameter import output_parameter
from .python_syntax import python_syntax
from .reserved_key import reserved_key
from .shadowed_name import shadowed_name
from .single_brace import single_brace
from .skipped_merge import skipped_merge
from .stale_output import stale_output
from .status_never_seen import status_never_seen
from .template_syntax import template_syntax
from .unavailable_name import unavailable_name
from .undefined_name import undefined_name
from .unfilled_context import unfilled_context
from .unknown_field import unknown_field
from .unknown_output_field import unknown_output_field
from .unknown_parameter import unknown_parameter
from .unknown_target import unknown_target
from .unknown_type import unknown_type
from .unlisted_parameter import unlisted_parameter
from .unquoted_text import unquoted_text
from .unreachable_block import unreachable_block
from .unresolved_loop import unresolved_loop
from .unstable_name import unstable_name
from .unused_parameter import unused_parameter
from .version_too_low import version_too_low
from .wrong_type import wrong_type

RULES: tuple[Rule, ...] = (
    json_not_yaml,
    json_comment,
    duplicate_key,
    cut_at_hash,
    curly_quotes,
    ambiguous_scalar,
    missing_field,
    unknown_field,
    forbidden_field,
    unknown_type,
    wrong_type,
    unquoted_text,
    invalid_value,
    invalid_setting,
    ignored_value,
    disabled_engine,
    incomplete_block,
    empty_field,
    nothing_to_validate,
    invalid_error_code,
    invalid_json_schema,
    invalid_name,
    unstable_name,
    duplicate_label,
    duplicate_parameter,
    reserved_key,
    shadowed_name,
    output_parameter,
    invalid_default,
    changed_default,
    unknown_parameter,
    invalid_credential,
    literal_secret,
    invalid_branches,
    no_default_branch,
    model_judged_branch,
    constant_condition,
    skipped_merge,
    status_never_seen,
    version_too_low,
    no_blocks,
    empty_loop,
    invalid_finally,
    unknown_target,
    cross_loop_link,
    cycle,
    unreachable_block,
    block_order,
    template_syntax,
    json_filter_in_text,
    single_brace,
    python_syntax,
    forbidden_code,
    unlisted_parameter,
    unavailable_name,
    undefined_name,
    output_not_ready,
    output_may_be_missing,
    stale_output,
    loop_variable,
    unfilled_context,
    unknown_output_field,
    method_for_field,
    mismatched_comparison,
    unresolved_loop,
    not_a_list,
    unused_parameter,
)

# Faults that are found before there is a workflow to look at. All are errors.
READING_RULES = {
    "yaml-syntax": "The text is not valid YAML or JSON.",
    "limit-exceeded": "The text is past a limit on its size, blocks, nesting or nodes.",
    "multiple-documents": "The text is a bundle of several workflows.",
    "not-a-workflow": "The text is empty, or is not a mapping.",
    "workflow-form": "The text is a bare definition or an export, where a whole workflow is needed.",
}
RULE_NAMES = frozenset([*READING_RULES, *(rule.name for rule in RULES)])
