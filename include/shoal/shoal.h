#pragma once

// The whole client of Shoal's parameter servers.

#include "shoal/array.h"
#include "shoal/client.h"
#include "shoal/errors.h"
#include "shoal/options.h"
#include "shoal/parameter.h"
#include "shoal/status.h"
