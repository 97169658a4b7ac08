"""Every constant that trades speed against quality. None affects whether an answer is right.

Work is counted in units of about one label of one Potts message, a little under a nanosecond.
`s` is the typical difference between costs.
"""

# How much one call may do, so that time limits and Ctrl-C take hold soon.
REGION_WORK = 36_000_000  # one pass over a region
REGION_FOOTPRINT = 4_000_000  # message entries: a region this large is still swept in the cache
SLOT_FOOTPRINT = 16  # what a slot's records count for in that
ROUND_WORK = 80_000_000  # all the passes of one round
FIRST_CALL_WORK = 400_000  # a small edit is settled in one call
LONGEST_CALL_WORK = 8_000_000

# A region that resists gets a wider halo and more sweeps.
RESISTS_BELOW = 0.5  # share of its gap that a round closed
WIDEST_HALO = 32
FIRST_SWEEPS, MOST_SWEEPS = 3, 64
SWEEPS_PER_WIDTH = 0.08  # more first sweeps, for each node in the square root of the region's size
WIDESPREAD = 0.1  # with this share of the nodes awake, the region is the whole graph if that fits,
WIDESPREAD_HALO = 4  # and else has at least this halo

# A region sleeps after PATIENCE rounds in a row that each gained under this share of its gap.
IDLE_GAIN = 0.002
PATIENCE = 2
STRICTEST = 0.01  # times IDLE_GAIN, when the `gap` option wakes sleeping regions
SAME_GAP = 2  # ratio within which a gap that waking could not close is not tried again after an edit
MOST_ROUNDS = 250  # where constraints cannot be met, the bound can rise for ever
# The reference schedules do much less in a round.
REFERENCE_IDLE_GAIN = 1e-4
REFERENCE_PATIENCE = 8
REFERENCE_MOST_ROUNDS = 5000
REFERENCE_MOST_PASSES = 8

# A node gives each factor ahead 1 / (chains + slack) of its belief, and keeps the rest.
SWEEP_SLACK = 0.002  # little, so that information travels far
RESTING_SLACK = 0.5  # in a round's last pass: what the node keeps absorbs later edits
TRWS_SLACK = 1e-9  # TRW-S keeps nothing; this much outweighs the rounding of huge costs
LARGEST_CHILD_SHARE = 0.5  # of a node's belief, going down a forest

DENSE_DEGREE = 5  # mean, within a region of pairs: from here up it gets handshakes, not sweeps
MPLP_SLACK, RESTING_MPLP_SLACK = 0.02, 0.3  # share of its belief that a node keeps
WIDEST_MPLP_RANGE = 1e12  # in s, of all costs together: handshakes keep beliefs by adding changes

LARGEST_FIRST_FOREST = 64  # nodes; above it, choosing a forest costs more than sweeping
FOREST_TRIAL_PERIOD = 16  # the update that gains less per unit of work is still tried this often
EFFICIENCY_MEMORY = 0.9

# Sweeps in float32.
SMALLEST_PACKED_REGION = 32  # nodes
WAVEFRONT_BAND, WAVEFRONT_WIDTH = 2048, 2  # nodes: the most in a band, and at one depth of it on average
PACKED_SPEEDUP = 6
FINE_GAP = 1e-5  # in s, per node: below it, float32 has too few digits

INFLATED = 1e6  # in s: a height that an edit lowers by more than this had inflated the messages

FUSION_PATIENCE = 50  # moves in a row that gain nothing, after which `fusion.run` ends

# When fusion runs, and for how much work.
FUSION_PERIOD = 4  # rounds, while a region resists
FUSION_SHARE = 0.5  # of that round's work
LAST_FUSION_PASSES = 60  # over a region that is about to sleep
URGENCY = 50  # times that, while no feasible labelling is known
LARGEST_ALLOWANCE = 200_000_000
RENEWING_GAIN = 0.005  # of the gap
IMPROVING_ALLOWANCE = 300_000_000  # one turn of `improve`
IMPROVING_PATIENCE = 3  # turns with no gain that end it, if no time limit does
LARGEST_SEARCHED_PASS = 20_000_000  # up to here, exact search gets a turn after each that gained nothing
LOOPY_STEPS, MOST_LOOPY_PROPOSALS = 4, 20  # `improve` starts with belief propagation, damped by half

# A tree search ends a solve once this many of its reports closed less than this share of its gap.
SEARCH_PATIENCE, SEARCH_GAIN = 4, 0.1

# Fusion's moves.
MOVE_WORK = (200_000, 1_500_000, 10_000_000, 60_000_000)  # each tactic is tried at these sizes
FEWEST_MOVES = 4  # in an allowance
VARIABLE_WORK = 1500  # the least that a variable of a move costs
MOST_MOVE_VARIABLES = 25_000
LARGEST_MOVE_TABLE = 2**18
TACTIC_MEMORY = 0.8
FAVOUR = 8  # the most efficient tactic gets this much more work than one that gains nothing
COOLEST_START = 0.2  # of annealing, in small steps of the move; the hottest is one large step
FINAL_TEMPERATURE = 0.1  # of the first
DESCENT_SHARE = 0.03  # of an annealing's work: its end, which only descends
HOPELESS_STEP = 9.0  # temperatures: annealing does not even try a step this far up
HUB_LINKS = 240  # of one neighbour, that are looked at to rate a variable for elimination
MOST_POLISHES = 4

# The "qpbo" operator prices a pairwise move on threads, and settles the nodes that need no cut.
PRICING_RUN = 24_000  # factors that a thread takes at a time
WORTH_SETTLING = 0.2  # share of the pairs that a sweep must drop to earn another

# The "ilp" operator eliminates a component that needs no more than this, and gives any other to HiGHS.
COMPONENT_LARGEST_TABLE = 2**16

# Rounds and fusion on several threads.
WORK_BEFORE_SHARING = 16_000_000  # of one solve, unless NODES_PER_THREAD nodes are awake
SMALLEST_SHARED_ROUND = 500_000  # work worth waking a thread for
SMALLEST_SHARED_FUSION, SHARED_FUSION_WORK = 4_000_000, 30_000_000  # of each thread, before their gains are joined
FUSION_WORK_PER_COPY = 30  # for each node: and that work must outweigh copying the labelling

# Exact solving.
EXACT_FIRST_PASSES = 6  # of the engine over the graph, before the search starts
EXACT_FIRST_TURN = 100_000_000  # work of the search before the engine's next turn; it doubles
EXACT_ENGINE_SHARE, EXACT_LEAST_ENGINE_SHARE = 0.25, 0.03  # it halves after a turn that gains nothing
EXACT_MOST_ENTRIES = 2**24  # of all tables in one problem
EXACT_LARGEST_FORMULA = 2**16  # entries made for a factor of order 3 or more that has no table
EXACT_LARGEST_POTTS = 2**10  # beyond this, a wide Potts factor becomes a chain
EXACT_STACK_BYTES = 2**29  # beyond this, the search keeps decisions instead of problems
EXACT_PASSES = 2  # forward and back, between looks at the gain
EXACT_IDLE_GAIN = 0.03  # share of the gap under which passes stop
EXACT_SLACK = 0.1  # as SWEEP_SLACK
EXACT_FIRST_BRANCH = 0.25  # share of a variable's live labels, the cheapest, that its first child keeps
EXACT_COPY_OVERHEAD, EXACT_SWEEP_OVERHEAD = 100_000, 20_000  # work that Python adds to a copy and to a call of passes
EXACT_SHRINK = 0.85  # a problem is copied when no more than this share of its labels is left
LARGEST_TABLE = 2**22  # entries that an elimination may make, here and in the "ilp" operator
EXACT_CHEAP_TABLE = 2**6  # a variable with a table this small is always eliminated
# A whole problem is eliminated if that costs under EAGERNESS times (its work so far, plus so many passes).
EXACT_ELIMINATION_EAGERNESS, EXACT_ELIMINATION_PASSES = 2, 60
EXACT_PLANNING_SHARE = 0.01  # of that budget, for more tries at an order
EXACT_ORDER_TRIES = 16
EXACT_SMALLEST_CONFINED = 64  # variables of a problem that tries CombiLP before it branches
EXACT_LARGEST_CONFINED = 0.6  # share of them undecided at which it gives up
EXACT_CONFINING_PASSES = 5

# Edits and solves of the whole model.
WHOLE_MODEL_SHARE = 0.9  # of the nodes or factors: an edit this large counts as one of everything
SMALLEST_WHOLE_MODEL = 2000  # nodes
NODES_PER_THREAD = 8000  # nodes worth a thread
SCATTERED_SLOWDOWN = 5  # of a stream's round on some nodes, against one on all: so fewer are worth a thread
WORK_BEFORE_CUT = 300  # for each slot: about what loading a cut and leaving it costs
CUT_STEP_WORK = 60_000_000
SHORT_CUT_STEP = 60  # for each node, under a time limit
FRESH_CUT_TURNS = 16  # solves from no flow and with no levelling, after one that rounding spoilt
CUT_BLOCKS_PER_THREAD = 2  # a thread that is done early takes another part
LEVELLING = 0.75  # of the difference in excess, sent along an edge; 0.5 would just even it out
DOUBT = 0.5  # in squared capacities: an edge is levelled again if the product of its ends' excesses was below it
CUT_LEVELLINGS, QPBO_LEVELLINGS = 2, 5  # how often
LARGEST_PACKED_START = 2**25  # message entries, of a model that streams only to start a solve with no `gap`
FIRST_WHOLE_SWEEPS = 2
WHOLE_HALO, WHOLE_SWEEPS = 2, 4  # of the second round
WHOLE_WIDESPREAD = 0.6  # with this share of the nodes chosen, all are
WIDEST_SEAM = 0.05  # share of the edges that may run between the blocks that threads sweep or cut
WHOLE_ROUND_WORK = 300_000_000
WHOLE_IDLE_GAIN = 0.05  # of the gap
WHOLE_LEFTOVER = 0.002  # with this share of the nodes left, a solve with no `gap` goes on in float64

# Video. Colours are measured in the range of the frame that they were learnt from.
PALETTE_SAMPLE, PALETTE_ITERATIONS = 10_000, 30  # pixels and steps of k-means
PALETTE_STEEPNESS = 25.5  # the cost of a colour that is a whole range away, before the cap
LARGEST_COLOUR_COST = 8.0
COLOUR_BINS = 64  # a channel, in the histograms of scribbles
COLOUR_MARGIN = 0.1  # of the range, on each side, for colours that later frames bring
COLOUR_BLURS = ((1.5, 0.9), (4.0, 0.09), (16.0, 0.01))  # (bins, share): wide tails give unseen colours a class
BACKGROUND_SAMPLES, BACKGROUND_FRAMES = 21, 300  # a background is the median of at most so many of the first frames

# Learning. A corner is a labelling that the SVM keeps for an example.
SPARSE_FEATURES = 0.25  # features are stored as a sparse matrix if under this share of them is not 0
MOST_CORNERS = 24  # of one example
CORNER_ENTRIES = 2**24  # of 12 bytes, in one shard; an example always keeps one corner
MOST_BLOCK_STEPS, BLOCK_GAP = 10, 0.1  # in a visit to an example: they end at this share of its corners' first gap
MOST_REVIEWS, REVIEWED_GAP = 20, 0.2  # rounds with no inference after a pass: they end at this share of its gap
WARM_SWEEPS = 16  # the most in a step, by default, on an engine that goes on from there in the next pass
GOOD_STEP = 0.3  # share of the gap that the bound allows: a labelling that shows this much ends a solve
AVERAGING_POWER = 3  # in the SVM's final weights, a pass counts as its number to this power
DOUBTFUL_SHARE = 0.02  # of a hinge loss: with this much unknown, an example's corners may be merged
