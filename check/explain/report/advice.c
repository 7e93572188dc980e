/* What these inputs cannot show, and which inputs would. */
#include "check/explain/explain.h"

bool is_eps_rough(const problem *p, const sample *s, const theory *t) {
    const double eps = t->of[RMS_EPS];
    if (eps == p->stated.of[RMS_EPS]) return false;
    theory above = *t, below = *t;
    above.of[RMS_EPS] = eps > 0 ? eps * 1.05 : 1e-12;
    below.of[RMS_EPS] = eps / 1.05;
    return cannot_tell(p, s, t, &above) || (eps > 0 && cannot_tell(p, s, t, &below));
}

/* The farthest eps in one direction that fits as well as the theory's own. */
static double farthest_eps(const problem *p, const sample *s, const theory *t, const double *tried,
                           int count) {
    double farthest = t->of[RMS_EPS];
    for (int i = 0; i < count; i++) {
        theory other = *t;
        other.of[RMS_EPS] = tried[i];
        if (!cannot_tell(p, s, t, &other)) break;
        farthest = tried[i];
    }
    return farthest;
}

void advise_on_eps(const problem *p, const sample *s, const verdict *v, text advice) {
    const theory *best = &v->found.theories[0];
    const double eps = best->of[RMS_EPS];
    if (eps != p->stated.of[RMS_EPS]) {
        const double larger = eps > 0 ? 1.25 * eps : p->stated.of[RMS_EPS] / 10;
        if (farthest_eps(p, s, best, &larger, 1) == eps) return;
        say(advice, "an eps of %.3g would fit these rows too; ", larger);
    } else if (!is_right(p, v)) {
        return;
    } else if (p->target == RMS_DWEIGHT) {
        if (!v->of_stated.hides_eps) return;
        say(advice, "these rows cannot show eps in dweight; ");
    } else {
        const double base = eps > 0 ? eps : RMS_DEFAULT_EPS / 10;
        const double lower[] = {eps / 2, eps / 10, 0};
        const double higher[] = {2 * base, 10 * base, 100 * base, 1e3 * base, 1e4 * base};
        const range fits = {farthest_eps(p, s, best, lower, eps > 0 ? LENGTH(lower) : 0),
                            farthest_eps(p, s, best, higher, LENGTH(higher))};
        if (fits.low == fits.high) return;
        say(advice, "these rows cannot show eps in %s: any from %.3g to %.3g would fit; ",
            role_name(p->target), fits.low, fits.high);
    }
    say_revealing_input(advice, RMS_EPS);
}

void advise_on_weight(const problem *p, text advice) {
    for (int64_t i = 0; i < p->width; i++)
        if (!p->weight || p->weight[i] + p->stated.of[RMS_WEIGHT_OFFSET] != 1) return;
    say(advice, "%sa weight that scales by 1 cannot show whether it is applied; try a random one",
        *advice.start ? "; " : "");
}
