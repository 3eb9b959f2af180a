"""What the checks of `suites/chat` are written with: templates, a probe that plays a turn, and the turns."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.chat import strategies
from pinproof.checks.chat.answers import assert_adds_up, read_answer
from pinproof.checks.chat.cases import CASES, OBAN, TIDE, Case, calling, object_schema
from pinproof.checks.chat.conversations import CONVERSATIONS, Conversation, result, user
from pinproof.checks.chat.fixtures import chat, own_chat, pytest_generate_tests, template_cases
from pinproof.checks.chat.rig import ROUTE, SLOT, Chat
from pinproof.checks.chat.sdk import anthropic_client, openai_client
from pinproof.checks.chat.templates import FOLDER, ours, upstream
from pinproof.oracles.dialect import call_id, first_difference, prompt_fault, shared_length
from pinproof.oracles.rendering import Underivable
from pinproof.oracles.turns import Call, Tool, Turn, assert_same_turn
