/* GWTS lattice agreement with four nodes, of which one may be Byzantine, after
 * Informal Systems' Quint model. It is too large to explore, so it is fuzzed.
 *
 *     unthread fuzz -n 10000 -- ./gwts_four_nodes [byzantine] [WITNESS]
 *
 * A witness (decided, round, trusted, refined or nested) is a situation that should
 * be reachable. Naming one claims that it is not, so the search should fail.
 */
#include <assert.h>

#include "model.h"

enum { NODES = 4, ROUNDS = 5, QUORUM = 3, TURNS = 100, ROOM = NODES * TURNS };

/* Bit v stands for the value v. The legal ones are 1 to 40, and 41 and 42 are forged. */
typedef uint64_t set;
#define V(value) ((set)1 << (value))
#define LEGAL (V(41) - V(1))
#define FORGED (V(41) | V(42))

static const set batches[ROUNDS][NODES] = {
    {V(2) | V(5), V(11) | V(15), V(22) | V(24) | V(28), V(33)},
    {V(9), V(13) | V(18) | V(20), V(30), V(31) | V(35) | V(39)},
    {V(3) | V(7), V(17), V(21) | V(25), V(37) | V(40)},
    {V(1) | V(4), V(12) | V(19), V(26) | V(27), V(34) | V(36)},
    {V(6) | V(8) | V(10), V(14) | V(16), V(23) | V(29), V(32) | V(38)},
};

struct message {
    int proposer, round, ts;
    set values;
    int senders; /* a bit for each node that has sent it */
};

struct mailbox {
    int count;
    struct message messages[ROOM];
};

static struct node {
    int round, ts, safe_round, val_sent, ready, early[ROUNDS];
    bool req_sent, decided, refined;
    set proposed, accepted, decided_set, svs[ROUNDS];
    uint64_t answered[ROUNDS][NODES]; /* a bit for each ts */
    set heard[ROUNDS][NODES];         /* the legal disclosures in its inbox */
} nodes[NODES];

/* Broadcasts reach every inbox at once, so all nodes share these. */
static struct mailbox requests, acks, quorums, nacks;
static bool byzantine;

enum kind { DISCLOSE, REFRESH, COLLECT, REQUEST, RESPOND, REFINE, DECIDE, NEXT_ROUND, TRUST_ROUND };

struct action {
    enum kind kind;
    int round;
    const struct message *message;
};

static bool within(set small, set large) { return (small & ~large) == 0; }

static bool safe(const struct message *m, const struct node *n) {
    set known = 0;
    for (int round = 0; round <= m->round; round++) known |= n->svs[round];
    return within(m->values, known);
}

static int senders(const struct node *n, int round) {
    int bits = 0;
    for (int from = 0; from < NODES; from++) bits |= (n->heard[round][from] != 0) << from;
    return bits;
}

static set disclosed(const struct node *n, int round, int except) {
    set values = 0;
    for (int from = 0; from < NODES; from++)
        if (!(except >> from & 1)) values |= n->heard[round][from];
    return values;
}

/* A mailbox is a set. Says whether this sender is the one that completes a quorum. */
static bool post(struct mailbox *box, int from, struct message m) {
    struct message *at = box->messages, *end = at + box->count;
    while (at < end && (at->values != m.values || at->ts != m.ts || at->round != m.round || at->proposer != m.proposer))
        at++;
    if (at == end) {
        assert(box->count < ROOM);
        box->messages[box->count++] = (struct message){m.proposer, m.round, m.ts, m.values, 0};
    }
    int before = at->senders;
    at->senders |= 1 << from;
    return at->senders != before && __builtin_popcount((unsigned)at->senders) == QUORUM;
}

static void acknowledge(int from, struct message m) {
    if (post(&acks, from, m)) post(&quorums, from, m);
}

#define EACH(m, box) for (const struct message *m = (box).messages; m < (box).messages + (box).count; m++)
#define OFFER(...) (actions[count++] = (struct action){.kind = __VA_ARGS__})

static int enabled(const struct node *n, struct action *actions) {
    int count = 0, bit = 1 << n->round;
    bool waiting = n->req_sent && !n->decided, trusted = false;
    if (!(n->val_sent & bit)) OFFER(DISCLOSE);
    for (int round = 0; round < ROUNDS; round++)
        if (n->svs[round] != disclosed(n, round, 0)) OFFER(REFRESH, .round = round);
    if (n->val_sent & ~n->ready & bit && __builtin_popcount((unsigned)senders(n, n->round)) >= QUORUM) OFFER(COLLECT);
    if (n->ready & bit && !n->req_sent && !n->decided) OFFER(REQUEST);
    EACH(m, requests) {
        if (m->round <= n->safe_round && !(n->answered[m->round][m->proposer] >> m->ts & 1) && safe(m, n))
            OFFER(RESPOND, .message = m);
    }
    EACH(m, nacks) {
        bool mine = m->proposer == n - nodes && m->round == n->round && m->ts == n->ts;
        if (waiting && mine && safe(m, n) && !within(m->values, n->proposed)) OFFER(REFINE, .message = m);
    }
    EACH(m, quorums) {
        if (waiting && m->round == n->round && safe(m, n) && within(n->decided_set, m->values))
            OFFER(DECIDE, .message = m);
        trusted |= m->round == n->safe_round && safe(m, n);
    }
    if (n->decided && n->round < ROUNDS - 1) OFFER(NEXT_ROUND);
    if (trusted && n->safe_round < ROUNDS - 1) OFFER(TRUST_ROUND);
    return count;
}

static void respond(struct node *n, struct message request) {
    int me = (int)(n - nodes);
    if (within(n->accepted, request.values))
        acknowledge(me, request);
    else
        post(&nacks, me, (struct message){request.proposer, request.round, request.ts, n->accepted, 0});
    n->accepted |= request.values;
    n->answered[request.round][request.proposer] |= V(request.ts);
}

static void apply(struct node *n, struct action a) {
    int me = (int)(n - nodes), round = n->round;
    switch (a.kind) {
    case DISCLOSE:
        n->early[round] = senders(n, round);
        n->proposed |= batches[round][me];
        n->val_sent |= 1 << round;
        for (int to = 0; to < NODES; to++) nodes[to].heard[round][me] |= batches[round][me];
        break;
    case REFRESH:
        n->svs[a.round] = disclosed(n, a.round, 0);
        break;
    case COLLECT:
        n->ready |= 1 << round;
        n->proposed |= disclosed(n, round, n->early[round]);
        break;
    case REFINE:
        n->refined = true;
        n->proposed |= a.message->values;
        /* fall through */
    case REQUEST:
        n->req_sent = true;
        post(&requests, me, (struct message){me, round, ++n->ts, n->proposed, 0});
        break;
    case RESPOND:
        respond(n, *a.message);
        break;
    case DECIDE:
        n->decided = true;
        n->decided_set = a.message->values;
        break;
    case NEXT_ROUND:
        n->round++;
        n->req_sent = n->decided = false;
        break;
    case TRUST_ROUND:
        n->safe_round++;
        break;
    }
}

static set one_of(set values) {
    for (uint32_t skipped = unthread_choose((uint32_t)__builtin_popcountll(values)); skipped; skipped--)
        values &= values - 1;
    return values & -values;
}

/* Sends a false disclosure, request, refusal or acknowledgement. */
static void lie(int me) {
    uint32_t kind = unthread_choose(requests.count ? 4 : 2);
    struct message m = {.proposer = me, .ts = nodes[me].ts + 1};
    if (kind < 2)
        m.round = (int)unthread_choose(ROUNDS);
    else
        m = requests.messages[unthread_choose((uint32_t)requests.count)];
    m.values = one_of(FORGED | (kind == 0 ? batches[m.round][me] : LEGAL));
    if (kind == 0) {
        struct node *target = &nodes[unthread_choose(NODES)];
        if (within(m.values, LEGAL)) target->heard[m.round][me] |= m.values;
    } else if (kind < 3) {
        post(kind == 1 ? &requests : &nacks, me, m);
    } else {
        m.proposer = (int)unthread_choose(NODES);
        acknowledge(me, m);
    }
}

static void *run_node(void *arg) {
    int me = (int)(intptr_t)arg;
    struct action actions[3 * ROOM];
    for (int turn = 0; turn < TURNS; turn++) {
        /* Yielding keeps a node with nothing to do from using up its turns. */
        unthread_yield();
        int count = enabled(&nodes[me], actions);
        if (byzantine && me == NODES - 1 && unthread_choose(2))
            lie(me);
        else if (count > 0)
            apply(&nodes[me], actions[unthread_choose((uint32_t)count)]);
    }
    return NULL;
}

static bool safety(void *arg) {
    (void)arg;
    for (const struct node *n = nodes; n < nodes + NODES; n++) {
        set values = n->proposed | n->accepted | n->decided_set;
        for (int round = 0; round < ROUNDS; round++) values |= n->svs[round];
        if (!within(values, LEGAL) || n->ready & ~n->val_sent) return false;
        if ((n->req_sent && !(n->ready >> n->round & 1)) || (n->decided && !n->req_sent)) return false;
        for (const struct node *other = nodes; other < n; other++)
            if (!within(n->decided_set, other->decided_set) && !within(other->decided_set, n->decided_set))
                return false;
    }
    return true;
}

static bool has_decided(const struct node *n) { return n->decided; }
static bool in_round_one(const struct node *n) { return n->round == 1; }
static bool trusts(const struct node *n) { return n->safe_round > 0; }
static bool has_refined(const struct node *n) { return n->refined; }

static bool decided_less(const struct node *n) {
    for (const struct node *other = nodes; n->decided && other < nodes + NODES; other++)
        if (other->decided && other->decided_set != n->decided_set && within(n->decided_set, other->decided_set))
            return true;
    return false;
}

static struct witness {
    const char *name;
    bool (*shown_by)(const struct node *);
} witnesses[] = {
    {"decided", has_decided}, {"round", in_round_one},  {"trusted", trusts},
    {"refined", has_refined}, {"nested", decided_less},
};

static bool unreached(void *witness) {
    for (const struct node *n = nodes; n < nodes + NODES; n++)
        if (((struct witness *)witness)->shown_by(n)) return false;
    return true;
}

int main(int argc, char **argv) {
    (void)argc;
    byzantine = has_word(argv, "byzantine");
    unthread_always("safety", safety, NULL);
    for (size_t i = 0; i < sizeof witnesses / sizeof *witnesses; i++)
        if (has_word(argv, witnesses[i].name)) unthread_always(witnesses[i].name, unreached, &witnesses[i]);
    run_threads(NODES, run_node);
}
