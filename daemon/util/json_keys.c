#include "daemon/util/json_keys.h"

bool known_words_refuse(const struct known_words *words, struct json_spot spot, const char *kind,
                        struct error *err)
{
    known_words_explain(words, kind, err);
    return json_spot_blame(spot, err);
}

const char *json_spot_string(struct json_spot spot)
{
    return json_is_string(spot.value) ? json_string_value(spot.value) : "";
}

int64_t json_spot_whole_number(struct json_spot spot)
{
    if (!json_is_real(spot.value))
        return json_is_integer(spot.value) ? MAX(json_integer_value(spot.value), -1) : -1;
    double number = json_real_value(spot.value);
    return number >= 0 && number < 0x1p53 && number == (double)(int64_t)number ? (int64_t)number
                                                                               : -1;
}

bool json_spot_read_count(struct json_spot spot, int highest, int *count, struct error *err)
{
    int64_t number = json_spot_whole_number(spot);
    if (number >= 1 && number <= highest) {
        *count = (int)number;
        return true;
    }
    char expected[60];
    snprintf(expected, sizeof expected, "a whole number from 1 to %d", highest);
    return json_spot_expect(spot, expected, err);
}
