#define GRAVITY 10.0f

typedef struct {
    float3 position;
    float3 velocity;
    uint bounces;
} Particle;
