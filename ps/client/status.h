#pragma once

#include "ps/status.h"
