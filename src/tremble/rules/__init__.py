"""How a player learns: the contract, schedules, and the built-in rules."""

from tremble.rules.builtin.aspiration.aspiration import Aspiration
from tremble.rules.builtin.aspiration.aspiration_automaton import AspirationAutomaton
from tremble.rules.builtin.aspiration.average_testing import AverageTesting
from tremble.rules.builtin.aspiration.best_of_two import BestOfTwo
from tremble.rules.builtin.aspiration.discl import Discl
from tremble.rules.builtin.aspiration.efficient_trial_and_error import EfficientTrialAndError
from tremble.rules.builtin.aspiration.pareto_moods import ParetoMoods
from tremble.rules.builtin.aspiration.safe_experimentation import SafeExperimentation
from tremble.rules.builtin.aspiration.sample_experimentation import SampleExperimentation
from tremble.rules.builtin.aspiration.simple_experimentation import SimpleExperimentation
from tremble.rules.builtin.aspiration.trial_and_error import TrialAndError
from tremble.rules.builtin.baselines.binary_log_linear import BinaryLogLinear
from tremble.rules.builtin.baselines.fictitious_play import FictitiousPlay
from tremble.rules.builtin.baselines.log_linear import LogLinear
from tremble.rules.builtin.baselines.noisy_best_reply import NoisyBestReply
from tremble.rules.builtin.no_regret.exp3 import Exp3
from tremble.rules.builtin.no_regret.regret_matching import RegretMatching
from tremble.rules.builtin.payoff_log_linear import PayoffLogLinear
from tremble.rules.builtin.q_learning.greedy_q import GreedyQ
from tremble.rules.builtin.q_learning.individual_q import IndividualQ
from tremble.rules.builtin.reinforcement.arthur import Arthur
from tremble.rules.builtin.reinforcement.erev_roth import ErevRoth
from tremble.rules.builtin.reinforcement.exploring_selfish import ExploringSelfish
from tremble.rules.builtin.reinforcement.perturbed_automaton import PerturbedAutomaton
from tremble.rules.builtin.reinforcement.reward_inaction import RewardInaction
from tremble.rules.builtin.reinforcement.vertex_perturbed_automaton import VertexPerturbedAutomaton
from tremble.rules.contract import FromGame, Parameter, Rule, Traits, Vector
from tremble.rules.intervals import ANY, BELOW_ONE, FRACTION, NON_NEGATIVE, POSITIVE, RATE, UNIT, Interval
from tremble.rules.moves import move, move_count
from tremble.rules.observations import Alternatives, Observation, Peer, Scene
from tremble.rules.primitives import (
    Player,
    exp,
    flip,
    flip_logit,
    normal,
    pick,
    pick_best,
    pick_logit,
    pick_other,
    pick_weighted,
    power,
    uniform,
)
from tremble.rules.registry import get, names
from tremble.rules.revision import Everyone, Independent, OneAtRandom, Revision
from tremble.rules.theorems import Condition, Theorem

BUILT_IN: tuple[type[Rule], ...] = (
    BestOfTwo,
    PerturbedAutomaton,
    RewardInaction,
    Arthur,
    ErevRoth,
    ExploringSelfish,
    VertexPerturbedAutomaton,
    AspirationAutomaton,
    IndividualQ,
    GreedyQ,
    Aspiration,
    SafeExperimentation,
    SimpleExperimentation,
    SampleExperimentation,
    TrialAndError,
    EfficientTrialAndError,
    ParetoMoods,
    AverageTesting,
    PayoffLogLinear,
    Discl,
    Exp3,
    RegretMatching,
    LogLinear,
    BinaryLogLinear,
    NoisyBestReply,
    FictitiousPlay,
)

__all__ = [
    "ANY",
    "BELOW_ONE",
    "BUILT_IN",
    "FRACTION",
    "NON_NEGATIVE",
    "POSITIVE",
    "RATE",
    "UNIT",
    "Alternatives",
    "Arthur",
    "Aspiration",
    "AspirationAutomaton",
    "AverageTesting",
    "BestOfTwo",
    "BinaryLogLinear",
    "Condition",
    "Discl",
    "EfficientTrialAndError",
    "ErevRoth",
    "Everyone",
    "Exp3",
    "ExploringSelfish",
    "FictitiousPlay",
    "FromGame",
    "GreedyQ",
    "Independent",
    "IndividualQ",
    "Interval",
    "LogLinear",
    "NoisyBestReply",
    "Observation",
    "OneAtRandom",
    "Parameter",
    "ParetoMoods",
    "PayoffLogLinear",
    "Peer",
    "PerturbedAutomaton",
    "Player",
    "RegretMatching",
    "Revision",
    "RewardInaction",
    "Rule",
    "SafeExperimentation",
    "SampleExperimentation",
    "Scene",
    "SimpleExperimentation",
    "Theorem",
    "Traits",
    "TrialAndError",
    "Vector",
    "VertexPerturbedAutomaton",
    "exp",
    "flip",
    "flip_logit",
    "get",
    "move",
    "move_count",
    "names",
    "normal",
    "pick",
    "pick_best",
    "pick_logit",
    "pick_other",
    "pick_weighted",
    "power",
    "uniform",
]
