/* GWTS lattice agreement (Di Luna, Anceaume and Querzoni, arXiv:1910.05768) with two
 * nodes and two rounds, after Informal Systems' Quint model. Read literally, the
 * paper's SAFE test stops all progress after the first round: that is "buggy".
 *
 *     unthread explore --no-deadlocks -- ./gwts_two_nodes [buggy]
 *
 * Every run ends with both nodes waiting, which is why deadlocks are allowed.
 */
#include <assert.h>

#include "model.h"

enum { NODES = 2, ROUNDS = 2, STAMPS = 3, LEGAL = 3, SENT = 4 };

/* Bit 0 stands for the value 1, and bit 1 for 2. A message is its set with the bit SENT. */
typedef int set;
#define BATCH(round) (1 << (round))

static struct node {
    int round, ts, safe_round, req_sent, decided;
    int val_sent, ready; /* a bit for each round */
    int answered;        /* a bit for each round, proposer and ts */
    set proposed, accepted, decided_set, svs[ROUNDS];
} nodes[NODES];

/* Tables, where lists would remember the order of arrival. */
static set vals[ROUNDS][NODES], reqs[ROUNDS][NODES][STAMPS];
static set acks[ROUNDS][NODES][STAMPS][NODES], nacks[ROUNDS][NODES][STAMPS][NODES];
static bool buggy;

enum kind { DISCLOSE, REFRESH, COLLECT, REQUEST, RESPOND, REFINE, DECIDE, NEXT_ROUND, TRUST_ROUND };
static const char *const names[] = {"disclose", "refresh", "collect",    "request",    "respond",
                                    "refine",   "decide",  "next_round", "trust_round"};

struct action {
    enum kind kind;
    int round, proposer, ts;
    set values;
};

static bool within(set small, set large) { return (small & ~large & LEGAL) == 0; }
static bool safe(set values, const struct node *n) { return within(values, n->svs[0] | n->svs[1]); }
static set disclosed(int round) { return (vals[round][0] | vals[round][1]) & LEGAL; }
static int request_bit(int round, int proposer, int ts) { return 1 << ((round * NODES + proposer) * STAMPS + ts); }

static bool gate(set values, const struct node *n) {
    return buggy ? within(values, n->svs[0]) || within(values, n->svs[1]) : safe(values, n);
}

/* Lists the node's enabled actions, and says how many there are. */
static int enabled(const struct node *n, struct action *actions) {
    int count = 0, me = (int)(n - nodes), bit = 1 << n->round;
    bool waiting = n->req_sent && !n->decided, trusted = false;
#define OFFER(...) (actions[count++] = (struct action){.kind = __VA_ARGS__})
    if (!(n->val_sent & bit)) OFFER(DISCLOSE);
    if (n->svs[0] != disclosed(0) || n->svs[1] != disclosed(1)) OFFER(REFRESH);
    if (n->val_sent & ~n->ready & bit && vals[n->round][0] && vals[n->round][1]) OFFER(COLLECT);
    if (n->ready & bit && !n->req_sent && !n->decided) OFFER(REQUEST);
    if (n->decided && n->round < ROUNDS - 1) OFFER(NEXT_ROUND);
    for (int from = 0; waiting && from < NODES; from++) {
        set refusal = nacks[n->round][me][n->ts][from];
        if (safe(refusal, n) && !within(refusal, n->proposed)) OFFER(REFINE, .values = refusal & LEGAL);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int proposer = 0; proposer < NODES; proposer++) {
            for (int ts = 0; ts < STAMPS; ts++) {
                set asked = reqs[round][proposer][ts], values = asked & LEGAL;
                if (asked && round <= n->safe_round && !(n->answered & request_bit(round, proposer, ts)) &&
                    gate(values, n))
                    OFFER(RESPOND, round, proposer, ts, values);
                if (!acks[round][proposer][ts][0] || !acks[round][proposer][ts][1] || !safe(values, n)) continue;
                if (waiting && round == n->round && within(n->decided_set, values)) OFFER(DECIDE, .values = values);
                trusted |= round == n->safe_round;
            }
        }
    }
    if (trusted && n->safe_round < ROUNDS - 1) OFFER(TRUST_ROUND);
    return count;
}

static void send_request(struct node *n) {
    assert(n->ts + 1 < STAMPS);
    reqs[n->round][n - nodes][++n->ts] = SENT | n->proposed;
}

static void apply(struct node *n, struct action a) {
    switch (a.kind) {
    case DISCLOSE:
        n->proposed |= BATCH(n->round);
        n->val_sent |= 1 << n->round;
        vals[n->round][n - nodes] = SENT | BATCH(n->round);
        break;
    case REFRESH:
        for (int round = 0; round < ROUNDS; round++) n->svs[round] = disclosed(round);
        break;
    case COLLECT:
        n->ready |= 1 << n->round;
        n->proposed |= disclosed(n->round);
        break;
    case REQUEST:
        n->req_sent = true;
        send_request(n);
        break;
    case RESPOND:
        if (within(n->accepted, a.values))
            acks[a.round][a.proposer][a.ts][n - nodes] = SENT | a.values;
        else
            nacks[a.round][a.proposer][a.ts][n - nodes] = SENT | n->accepted;
        n->accepted |= a.values;
        n->answered |= request_bit(a.round, a.proposer, a.ts);
        break;
    case REFINE:
        n->proposed |= a.values;
        send_request(n);
        break;
    case DECIDE:
        n->decided = true;
        n->decided_set = a.values;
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

static bool can_act(void *node) {
    struct action actions[32];
    return enabled(node, actions) > 0;
}

static void *run_node(void *arg) {
    struct node *n = &nodes[(intptr_t)arg];
    unthread_fairness(UNTHREAD_STRONG);
    for (;;) {
        unthread_await("act", can_act, n);
        struct action actions[32];
        int count = enabled(n, actions);
        struct action chosen = actions[unthread_choose((uint32_t)count)];
        unthread_event(names[chosen.kind]);
        apply(n, chosen);
    }
    return NULL;
}

static bool comparable(void *arg) {
    (void)arg;
    return within(nodes[0].decided_set, nodes[1].decided_set) || within(nodes[1].decided_set, nodes[0].decided_set);
}

static bool valid(void *node) {
    const struct node *n = node;
    return ((n->proposed | n->accepted | n->decided_set) & ~LEGAL) == 0;
}

static bool in_phase(void *node) {
    const struct node *n = node;
    return (!n->req_sent || n->ready >> n->round & 1) && (!n->decided || n->req_sent);
}

static bool disclosed_two(void *node) { return ((struct node *)node)->val_sent & 1 << 1; }
static bool decided_two(void *node) { return ((struct node *)node)->decided_set & BATCH(1); }

int main(int argc, char **argv) {
    (void)argc;
    buggy = has_word(argv, "buggy");
    OBSERVE(nodes);
    OBSERVE(vals);
    OBSERVE(reqs);
    OBSERVE(acks);
    OBSERVE(nacks);
    unthread_always("comparability", comparable, NULL);
    for (struct node *n = nodes; n < nodes + NODES; n++) {
        unthread_always("validity", valid, n);
        unthread_always("phase order", in_phase, n);
        unthread_leads_to("inclusivity", disclosed_two, decided_two, n);
    }
    run_threads(NODES, run_node);
}
