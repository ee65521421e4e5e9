/* daemon/http/console.h: serves the console's files. They hold no data, so they need no key. */
#pragma once
#include "daemon/http/exchange.h"

void console_page(struct exchange *exchange);
/* The path's last segment, which stands in the model's place, names the file. */
void console_file(struct exchange *exchange);
