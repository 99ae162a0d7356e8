# ruff: noqa: RUF012 - These are the lists that Django asks for.
from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=60)

    class Meta:
        ordering = ["name"]

    def __str__(self):
        return self.name


class Invoice(models.Model):
    number = models.CharField(max_length=12, unique=True)
    customer = models.ForeignKey(Customer, models.CASCADE)
    amount = models.DecimalField(max_digits=9, decimal_places=2)
    tax = models.DecimalField(max_digits=9, decimal_places=2)
    status = models.CharField(max_length=8, choices=[("open", "Open"), ("paid", "Paid"), ("void", "Void")])
    issued = models.DateField()
    disputed = models.BooleanField(default=False)
    reference = models.CharField(max_length=20, blank=True)
    notes = models.TextField(blank=True)

    def __str__(self):
        return self.number
