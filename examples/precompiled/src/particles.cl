#include "particle.h"

kernel void advance(global Particle *particles, float seconds) {
    global Particle *it = &particles[get_global_id(0)];
    it->velocity.z -= GRAVITY * seconds;
    it->position += it->velocity * seconds;
    if (it->position.z < 0) {
        it->position.z = -it->position.z;
        it->velocity.z = -it->velocity.z;
        it->bounces++;
    }
}
