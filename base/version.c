#include "base/version.h"

const char release_version[] = INFERD_VERSION;
