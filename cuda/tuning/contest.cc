#include "cuda/tuning/contest.h"

namespace
{

/* Timings are noisy, so a later candidate must be clearly faster to take the lead. */
constexpr double LEAD_MARGIN = 0.97;

std::unique_ptr<candidate> recall(const contest &rules, const layer_notes &notes)
{
    for (const offer &entry : rules.offers)
        if (entry.name == notes.best)
            return entry.build();
    return nullptr;
}

void report(const contest &rules, const offer &entry, const verdict &found)
{
    char time[40];
    snprintf(time, sizeof time, " takes %.1f us", found.microseconds);
    if (found.outcome == verdict::AGREES)
        rules.report(entry.name + time, false);
    else if (found.outcome == verdict::DROPPED)
        rules.report(entry.name + " is dropped: " + found.reason, true);
    else if (found.outcome == verdict::POSTPONED)
        rules.report("left untuned: " + found.reason, false);
}

} // namespace

contest_result hold_contest(const contest &rules, const notebook &book)
{
    layer_notes notes = book.read(rules.key);
    contest_result result = {recall(rules, notes), ""};
    if (result.winner || rules.is_out_of_time())
        return result;

    notes.best.clear();
    std::string leader;
    double fastest = INFINITY;
    bool is_default_dropped = false;
    for (const offer &entry : rules.offers) {
        if (notes.fatal.count(entry.name)) {
            rules.report(entry.name + " is skipped: its last trial never ended", true);
            continue;
        }
        if (rules.is_out_of_time())
            break;
        layer_notes if_it_kills = notes;
        if_it_kills.fatal.insert(entry.name);
        book.write(rules.key, if_it_kills);

        std::unique_ptr<candidate> built = entry.build();
        if (!built)
            continue;
        verdict found = rules.judge(*built);
        report(rules, entry, found);
        if (found.outcome == verdict::POISONED)
            return {nullptr, entry.name + ": " + found.reason};
        is_default_dropped |= found.outcome == verdict::DROPPED && &entry == rules.offers.data();
        if (found.outcome == verdict::POSTPONED) {
            leader.clear();
            break;
        }
        if (found.outcome == verdict::AGREES && found.microseconds < LEAD_MARGIN * fastest) {
            fastest = found.microseconds;
            leader = entry.name;
            result.winner = std::move(built);
        }
    }
    notes.best = leader;
    book.write(rules.key, notes);
    if (!leader.empty())
        rules.report(leader + " wins", false);
    if (is_default_dropped && !result.winner) {
        rules.report("no candidate agrees, so it takes " + rules.reference.name, true);
        result.winner = rules.reference.build();
    }
    return result;
}
