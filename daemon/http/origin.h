/* daemon/http/origin.h: keeps web pages from driving the daemon through their visitor's browser.
 *
 * A page on another site gives itself away by Origin or Sec-Fetch-Site. One that has pointed its
 * own name at our address (DNS rebinding) looks like our own, but for that name in Host. */
#pragma once
#include "daemon/http/exchange.h"

/* Fails with ERROR_FORBIDDEN. */
bool origin_check(const struct exchange *exchange, const char *method, struct error *err);
