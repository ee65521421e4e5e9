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

/* Without a winner the default would run, which it must not once it has failed. */
contest_result instead_of_default(const contest &rules)
{
    rules.report("the default failed and no other agrees, so it takes " + rules.reference.name,
                 true);
    return {rules.reference.build(), ""};
}

} // namespace

contest_result hold_contest(const contest &rules, const notebook &book)
{
    layer_notes notes = book.read(rules.key);
    contest_result result = {recall(rules, notes), ""};
    if (result.winner)
        return result;
    bool has_default_failed = notes.fatal.count(rules.offers.front().name);
    if (rules.is_out_of_time())
        return has_default_failed ? instead_of_default(rules) : contest_result{};

    notes.best.clear();
    std::string leader;
    double fastest = INFINITY;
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
        has_default_failed |= found.outcome == verdict::DROPPED && &entry == rules.offers.data();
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
    if (has_default_failed && !result.winner)
        return instead_of_default(rules);
    return result;
}
