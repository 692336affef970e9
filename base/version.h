#pragma once

#define INFERD_RELEASE "0.1.0"
