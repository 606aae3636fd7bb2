/* Bundles that a server's clients send it. */
#pragma once

#include "task/share/shelf.h"

/* Shelves the tar that the parcel has received, under a plain name. Returns its reference. Suspends. */
char *upload_shelve(struct parcel *parcel, const char *name, struct error *err);
